import email

from hypothesis import given
from hypothesis import strategies as st

from clickwise.personal.sources import mail
from clickwise.personal.sources.base import AddReport

HEADERS = [
    *(
        b"Subject: =?utf-8?q?caf=C3=A9?=",
        b"subject:tea \xc3\xa9",
        b"\tfolded",
        b"no colon",
        b"To: a@example.org",
    ),
    *(b"Date: Sun, 1 Mar 2026 10:00:00 +0100", b"Content-Transfer-Encoding: base64", b"X-Old-Subject: no"),
    *(b"Content-Type: text/html;", b" charset=latin-1", b"Content-Disposition: attachment"),
    b"Content-Type: multipart/mixed; boundary=b",
]
LINES = [b"", b"--b", b"--b--", b"<p>caf\xe9", b"dGVh", b"Subject: inner"]


@given(
    st.lists(st.sampled_from(HEADERS), max_size=5),
    st.lists(st.sampled_from(LINES), max_size=5),
    st.sampled_from([b"\n", b"\r\n"]),
)
def test_a_message_reads_as_the_standard_parser_reads_it(headers, lines, newline):
    raw = newline.join([*headers, b"", *lines])
    ours = mail._parsed(raw, mail._END_OF_HEADERS.search(raw).start())
    theirs = email.message_from_bytes(raw)
    for read in (mail._subject, mail._sent, mail._body):
        assert read(ours) == read(theirs)


def test_an_attached_message_and_an_outlook_quote_stay_out():
    raw = (
        b"Subject: Re\nContent-Type: multipart/mixed; boundary=b\n\n"
        b"--b\nContent-Type: message/rfc822\nContent-Disposition: attachment\n\nSubject: x\n\nattached\n"
        b"--b\n\nmine\n-----Original Message-----\nquoted\n--b--\n"
    )
    assert mail.message_records(raw, {}, AddReport())[0].text.split() == ["mine"]
