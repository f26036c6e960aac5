"""What a benchmark's report shows: chosen rows, their names, and differences from a baseline."""

import csv
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from stb_env import StbError
from stb_training import report
from stb_training.benchmarking.report import differences, results
from stb_training.benchmarking.report.ranking import remarks
from stb_training.benchmarking.report.summary import summarise

STORED = Path(__file__).parents[1] / "release" / "b623c52" / "files.zip"
GAMES = ["a", "b", "c"]
CLOSE = [0.10, 0.11, 0.12]
FAR = [0.30, 0.31, 0.32]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """`benchmark` has two learners with two seeds, and `core` one run among the stored rows."""
    with zipfile.ZipFile(STORED) as archive:
        archive.extractall(tmp_path, [n for n in archive.namelist() if n.startswith(("b", "c"))])
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def study(monkeypatch):
    """Summarises three games with the given scores, as `{row: {key: [by game, by seed]}}`."""
    read = results.local_results

    def summary_of(scores, **options):
        def invented(folder, suite):
            games, runs, *rest = read(folder, suite)
            scale = games["five"]["baselines"]["random"]["regret"]
            made = []
            for name, by_key in scores.items():
                for index, game in enumerate(GAMES):
                    for seed in range(3):
                        run = runs[0] | {"algorithm": name, "game": game, "seed": seed}
                        own = {key: by_key[key][index][seed] * scale for key in by_key}
                        made.append(run | {"regret": None, "online": None} | own)
            return dict.fromkeys(GAMES, games["five"]), made, *rest

        monkeypatch.setattr(results, "local_results", invented)
        monkeypatch.setattr(results, "title", lambda *_: "study")
        return summarise(Path("benchmark"), only=[*scores, "random"], **options)

    return summary_of


def test_a_variant_is_compared_with_the_baseline_game_by_game(study):
    scores = {"DQN": {"regret": [CLOSE] * 3}, "mine": {"regret": [FAR, FAR, CLOSE]}}
    summary = study(scores, baseline="DQN")
    found = differences.by_algorithm(summary)
    assert [found["mine"][game]["difference"] for game in GAMES] == pytest.approx([0.2, 0.2, 0])
    rows = {row["algorithm"]: row["final"]["iqm"] for row in summary["leaderboard"]}
    assert found["mine"][None]["difference"] == pytest.approx(rows["mine"] - rows["DQN"])
    assert differences.sentence(summary, "mine").startswith(
        "mine is worse than DQN in 2 of 3 games, and not separable in 1. Overall it is worse"
    )
    assert found["random"][None]["difference"] == pytest.approx(rows["random"] - rows["DQN"])
    assert differences.sentence(summary, "random").startswith("random is worse than DQN in 3 of 3")
    assert differences.sentence(study(scores, baseline="mine"), "DQN").startswith("DQN is better")


def test_an_online_score_is_never_ranked_against_a_final_one(study):
    scores = {
        "function": {"regret": [CLOSE] * 3, "online": [[0.5, 0.51, 0.52]] * 3},
        "command": {"online": [FAR] * 3},
        "older": {"regret": [CLOSE] * 3},
    }
    summary = study(scores, baseline="function")
    rows = {row["algorithm"]: row for row in summary["leaderboard"]}
    assert summary["ranked_by"] == "online" and rows["command"]["final"] is None
    assert [rows[name]["rank"] for name in scores] == [2, 1, None]
    assert "lacks this score" in remarks(rows["older"])
    found = differences.by_algorithm(summary)
    assert found["command"][None]["difference"] == pytest.approx(-0.2) and "older" not in found
    by_final = {r["algorithm"]: r["rank"] for r in study(scores, score="final")["leaderboard"]}
    assert (by_final["function"], by_final["command"]) == (1, None)
    with pytest.raises(StbError, match="cannot be the baseline"):
        study(scores, baseline="older")


def test_curves_show_the_users_rows_and_three_for_reference():
    summary = summarise(Path("core"), baseline="dqn-mlp")
    assert len(summary["leaderboard"]) > 10 and len(summary["curves"]) == 4
    assert {"qlearning", "dqn-mlp", "fewest-tiles"} < set(summary["curves"])
    assert "both need two seeds" in differences.sentence(summary, "qlearning")


def test_unknown_and_clashing_names_are_refused(stb):
    stb("report core --only qlerning").assert_refused("did you mean 'qlearning'")
    stb("report core --baseline dqn-ml").assert_refused("did you mean 'dqn-mlp'")
    stb("report core --rename qlearning=ppo").assert_refused("two rows", "'ppo'")
    stb("report core --rename qlearning").assert_refused("OLD=NEW")
    stb("report core --rename qlearning=").assert_refused("new name")
    stb("report core --score area").assert_refused("score")
    stb("report core benchmark --only ppo").assert_refused("one benchmark")


@pytest.mark.parametrize("name", ["report.html", "leaderboard.tex", "figures/curves.pdf"])
def test_someone_elses_file_is_not_replaced(name):
    path = Path("paper", name)
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(StbError, match="--out"):
        report("benchmark", out="paper")
    assert [p for p in Path("paper").rglob("*") if p.is_file()] == [path]
    assert path.read_text() == "mine"


@pytest.mark.slow
def test_a_report_for_a_paper_has_the_chosen_rows_under_their_given_names(stb):
    name = "_mine: a Q-table with a long name that no figure may shorten"
    before = sorted(Path("benchmark").rglob("*"))
    line = "report benchmark --only qlearning --baseline ppo --out paper --rename"
    assert " than ppo in" in (out := stb(line, f"qlearning={name}").out) or " from ppo in" in out
    with Path("paper/differences.csv").open(newline="", encoding="utf-8") as file:
        rows = [(row["algorithm"], row["game"]) for row in csv.DictReader(file)]
    assert rows == [(name, "five"), (name, "")]
    for figure in ("scorecard", "curves", "differences"):
        svg = ElementTree.parse(f"paper/figures/{figure}.svg").getroot()
        assert name in "".join(svg.itertext()) and "random" not in list(svg.itertext())
        assert figure == "scorecard" or svg.get("width") == "396pt"
    assert sorted(Path("benchmark").rglob("*")) == before
    report("benchmark", only="ppo", out="paper")
    assert not [*Path("paper").rglob("differences.*")]
