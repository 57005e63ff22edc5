"""Pack the running skdx as a wheel, so that a model can rebuild its environment anywhere."""

import base64
import hashlib
import zipfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.version import Version

import skdx

_WHEEL_FILE = b"Wheel-Version: 1.0\nGenerator: skdx\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel(directory: Path, dependencies: Iterable[object] = ()) -> Path:
    """Write a wheel of the imported package into `directory`, without a network or build tool.

    The wheel requires only `dependencies`. The local part of its version is a hash of its
    content: MLflow reuses environments by requirement text, and PyPI accepts no local version,
    so nobody can publish a package that matches the pin.
    """
    distribution = metadata.distribution("skdx")
    package = Path(skdx.__file__).parent
    files = {
        f"skdx/{file.relative_to(package).as_posix()}": file.read_bytes()
        for file in sorted(package.rglob("*"))
        if file.is_file() and "__pycache__" not in file.relative_to(package).parts
    }
    headers = f"Requires-Python: {distribution.metadata['Requires-Python']}\n"
    headers += "".join(f"Requires-Dist: {dependency}\n" for dependency in dependencies)
    digest = hashlib.sha256((_format_record(files) + headers).encode()).hexdigest()
    # The prefix keeps a hash of digits from being normalized as a number.
    version = f"{Version(distribution.version).public}+h{digest[:12]}"

    info = f"skdx-{version}.dist-info"
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.4\nName: skdx\nVersion: {version}\n{headers}".encode()
    )
    for name in ("entry_points.txt", "licenses/LICENSE"):
        if text := distribution.read_text(name):
            files[f"{info}/{name}"] = text.encode()
    files[f"{info}/WHEEL"] = _WHEEL_FILE
    files[f"{info}/RECORD"] = f"{_format_record(files)}{info}/RECORD,,\n".encode()

    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"skdx-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            # A bare ZipInfo has a fixed date, so the same code gives the same bytes.
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return path


def _format_record(files: dict[str, bytes]) -> str:
    lines = []
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        lines.append(f"{name},sha256={digest.decode()},{len(content)}\n")
    return "".join(lines)
