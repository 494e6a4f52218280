import pytest


@pytest.fixture
def write(tmp_path):
    """Save text or bytes as a file whose name gives no hint of its format."""

    def save(content, name="table"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
