// Sends clicks to clickwise. Mark the list with data-page="PAGE" and each result with data-doc="DOC".
// Load it from the service, or paste it into your page and set SERVICE to the service's address.
(() => {
  const SERVICE = new URL(".", document.currentScript.src || location.origin);
  let opened; // The click whose result the user is reading, and since when.

  async function send(event, tries = 3) {
    const options = { method: "POST", body: JSON.stringify(event), keepalive: true };
    const reply = await fetch(new URL("click", SERVICE), options).catch(() => null);
    // A repeat counts once, so trying again is safe.
    if ((!reply || reply.status >= 500) && tries > 1) setTimeout(send, 2000, event, tries - 1);
  }

  function onClick({ target, button }) {
    const doc = target.closest?.("a[href], [data-opens]")?.closest("[data-doc]")?.dataset.doc;
    const page = target.closest?.("[data-page]")?.dataset.page;
    if (!doc || !page || button > 1) return;
    opened = { page, doc, at: Date.now() };
    send({ page, doc });
  }

  function onLeave() {
    // Only leaving straight after a click means reading its result.
    if (opened && Date.now() - opened.at < 5000) sessionStorage.clickwise = JSON.stringify(opened);
    opened = null;
  }

  function onReturn() {
    const { page, doc, at } = JSON.parse(sessionStorage.clickwise ?? "{}");
    delete sessionStorage.clickwise;
    if (page) send({ page, doc, dwell: (Date.now() - at) / 1000 });
  }

  addEventListener("click", onClick, true);
  addEventListener("auxclick", onClick, true);
  addEventListener("pagehide", onLeave);
  addEventListener("pageshow", onReturn);
  document.addEventListener("visibilitychange", () => (document.hidden ? onLeave() : onReturn()));
})();
