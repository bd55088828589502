from pathlib import Path

from packaging.requirements import Requirement


def test_triton_on_windows_is_the_version_that_torch_is_paired_with():
    lines = (Path(__file__).parents[1] / "constraints.txt").read_text().splitlines()
    pins = {pin.name: pin.specifier for pin in map(Requirement, lines)}
    (triton,) = pins["triton"]
    assert f"{triton.version}.post27" in pins["triton-windows"]  # the port's releases are all post-releases
    assert "3.8.0.post29" not in pins["triton-windows"]
