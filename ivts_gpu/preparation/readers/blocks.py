"""Cutting a stream of text into blocks of whole rows, which can be parsed independently."""

from collections.abc import Iterable, Iterator

from ivts_gpu.preparation.readers import content


def iterate_blocks(chunks: Iterable[bytes], offset: int, source: str) -> Iterator[bytes]:
    """Yield the text from the byte `offset` on. Only the last block may lack a line end."""
    buffer = b""
    for chunk in chunks:
        buffer, offset = buffer + chunk[offset:], max(0, offset - len(chunk))
        if len(buffer) > content.CHUNK_BYTES:
            # The rows that stay in the buffer are the context for a truncated last row.
            if stop := find_row_end(buffer, len(buffer) - content.CHUNK_BYTES // 16):
                yield buffer[:stop]
                buffer = buffer[stop:]
            elif len(buffer) > (max_bytes := 2 * content.MAX_HEAD_BYTES):
                raise ValueError(f"{source} has a row of over {max_bytes >> 20} MiB")
    yield buffer


def find_row_end(text: bytes, stop: int) -> int:
    """Return the offset after the last line end before `stop` that is outside quotes, or 0."""

    def find_line_end(stop: int) -> int:
        return text.rfind(b"\n", 0, stop) + 1 or text.rfind(b"\r", 0, max(0, stop - 1)) + 1

    end = last_end = find_line_end(stop)
    quote_count = text.count(b'"', 0, end) if b'"' in text else 0
    while quote_count % 2:
        previous_end = find_line_end(text.rfind(b'"', 0, end))
        quote_count -= text.count(b'"', previous_end, end)
        end = previous_end
    return end or last_end  # a quote that is never closed is a character, such as an inch mark
