"""The stated limits on input. Each is well above real use, and docs/formats.md lists them."""

MAX_PAGE_RESULTS = 10_000
MAX_POSITION = 100_000
MAX_LINE_BYTES = 64 << 20
MAX_JSON_DEPTH = 100
# Anything may unpack to FREE_UNPACKED_BYTES; past that, to MAX_UNPACK_RATIO times its packed size.
FREE_UNPACKED_BYTES = 256 << 20
MAX_UNPACK_RATIO = 200
MAX_ARCHIVE_MEMBERS = 100_000
MAX_SHEET_CELLS = 100_000_000
MAX_COLUMNS = 16_384
