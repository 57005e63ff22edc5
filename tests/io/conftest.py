import pytest

from skdx.io import read_signal


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file, and return the result of `read_signal`."""

    def write_and_read(content, **options):
        path = tmp_path / "a.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_signal(path, **options)

    return write_and_read
