"""The versions that we promise, pin and test are stated in several files, which must agree."""

import ast
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import ttsaccel

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def requirements(*groups):
    listed = [Requirement(line) for group in groups for line in group]
    return [requirement for requirement in listed if requirement.name != "ttsaccel"]


def test_each_direct_dependency_is_pinned_inside_its_range():
    pins = dict(re.findall(r"^([\w-]+)==([\d.]*\d)", (ROOT / "constraints.txt").read_text("utf-8"), re.MULTILINE))
    direct = requirements(PROJECT["dependencies"], *EXTRAS.values())
    assert pins.keys() == {requirement.name for requirement in direct}
    assert [requirement for requirement in direct if pins[requirement.name] not in requirement.specifier] == []


def test_each_package_that_we_import_is_a_direct_dependency():
    imported = set()
    for path in (ROOT / "ttsaccel").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                imported.add(node.module.partition(".")[0])
    from_comfyui = {"comfy", "comfy_execution", "folder_paths"}
    imported -= {"ttsaccel", "flash_attn", *from_comfyui, *sys.stdlib_module_names}
    imported.remove("pydantic_core")  # pydantic pins it exactly

    direct = {requirement.name for requirement in requirements(PROJECT["dependencies"], *EXTRAS.values())}
    providers = metadata.packages_distributions()
    undeclared = [name for name in imported if direct.isdisjoint(map(canonicalize_name, providers.get(name, [name])))]
    assert undeclared == []


def test_the_manual_installs_each_extra_at_the_pinned_versions():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    commands = [command for page in pages for command in re.findall(r"pip install .*\.\[", page.read_text("utf-8"))]
    assert commands
    assert [command for command in commands if "-c constraints.txt" not in command] == []


def test_what_users_install_has_a_floor_and_a_bound():
    for_users = [group for name, group in EXTRAS.items() if name != "test"]
    for requirement in requirements(PROJECT["dependencies"], *for_users):
        assert {specifier.operator for specifier in requirement.specifier} == {">=", "<"}, requirement


def test_ci_runs_every_python_that_is_admitted():
    admitted = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(40)))
    workflow = yaml.safe_load((ROOT / ".github" / "workflows" / "ci.yml").read_bytes())
    runs = workflow["jobs"]["test"]["strategy"]["matrix"]["include"]
    assert [run["python"] for run in runs if run["run"] == "pinned"] == admitted
    assert re.findall(r"ST_PYTHON=(.*)", (ROOT / ".ci" / "run").read_text("utf-8")) == [admitted[0], admitted[-1]]
    assert re.search(r"FROM python:([\d.]+)", (ROOT / "docker" / "Dockerfile").read_text("utf-8"))[1] in admitted


def test_the_changelog_opens_with_this_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == ttsaccel.__version__
