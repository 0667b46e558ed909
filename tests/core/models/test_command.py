import json

from typer.testing import CliRunner

from gapfarm_orchestrator.cli.app import app


def models(*arguments):
    return CliRunner().invoke(app, ["models", *arguments], catch_exceptions=False).stdout


def test_json_lists_each_model_with_its_public_fields():
    listed = {model["name"]: model for model in json.loads(models("--json"))}
    assert listed["TiDE"]["family"] == "mlp"
    assert listed["TiDE"]["groups"] == ["all", "edge46", "networks", "mlp"]
    assert [listed[name]["search_space_size"] for name in ("Mean", "TiDE")] == [0, 2916]


def test_a_group_lists_its_members_only():
    listing = models("generative")
    assert "CSDI" in listing
    assert "SAITS" not in listing


def test_a_model_shows_its_space_and_how_much_of_it_is_valid():
    shown = models("SAITS")
    assert "20, 35, 50, 80" in shown and "0.0, 0.3, 0.5" in shown
    assert "8,748 combinations, of which 2,268 are valid" in shown
    assert json.loads(models("TRMF", "--json"))["space"]["K"] == [2, 4, 8]


def test_a_model_shows_its_caveat():
    assert "never trained" in models("TSLANet")
