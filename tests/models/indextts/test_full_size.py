import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.models.indextts import folders


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_full_size_folders_load_and_speak():
    """One test, so that only one of these large folders is ever on disk."""
    kit = folders.whole_kit()
    script = Path(__file__).parents[3] / "benchmarks" / "footprint.py"
    for version in folders.VERSIONS:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, kit / "make_checkpoint.py", f"{version}-full", folder], check=True)
            command = [sys.executable, script, folder, "--codes", "8", "--voice", kit / "clips" / "english_22k.wav"]
            command += [] if version == "1.5" else ["--flow-steps", "2"]
            figures = json.loads(subprocess.check_output(command))
        assert figures["model"] == version and figures["duration"] > 0.1
        assert version != "2.5" or figures["peak_gb"] < 6
