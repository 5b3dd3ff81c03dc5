import gc
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import boxops
from boxops.evaluation import Source, evaluate
from boxops_numpy.cli import main
from boxops_numpy.files import text
from tests.evaluation.samples import HEIGHT, WIDTH, as_tensors, export, random_coco, write

TRUTH, RESULTS = random_coco(7, crowds=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "truth.json", TRUTH)
    write(tmp_path / "found.json", RESULTS)


def contents(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}


@pytest.mark.parametrize("command", ["", "demo", "eval", "nms", "tune", "draw"])
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert f"usage: boxops {command}" in capsys.readouterr().out


def test_eval(run, tmp_path, capsys):
    printed = run("eval truth.json found.json --protocol voc07 --iou 0.3 --diagnose --csv a.csv")
    report = evaluate("truth.json", "found.json", "voc07", iou_thresholds=0.3, diagnose=True)
    assert printed == report.to_dict() and "diagnosis" in printed and "stats" not in printed
    assert (tmp_path / "a.csv").read_bytes().decode("utf-8-sig") == report.to_csv()
    assert main(["eval", "truth.json", "found.json"]) == 0
    assert capsys.readouterr().out == f"{evaluate('truth.json', 'found.json')}\n"


def test_main_leaves_its_caller_s_process_as_it_was(run):
    before = gc.get_threshold(), dict(os.environ)
    run("eval truth.json found.json")
    assert (gc.get_threshold(), dict(os.environ)) == before


def test_options_may_come_before_the_paths(run):
    assert run("eval --iou 0.3,0.6 truth.json found.json")["iou_thresholds"] == [0.3, 0.6]
    assert len(run("tune --thresholds 0.3 truth.json found.json")["trials"]) == 1


def test_notes_are_not_hidden_in_json(capsys):
    assert main(["eval", "truth.json", "found.json", "--min-score", "2", "--json"]) == 0
    assert capsys.readouterr().err == "note: no detection has a score of 2 or more\n"


@pytest.mark.filterwarnings("ignore:Glyph")  # there may be no font for a class's script
def test_eval_plots(run, tmp_path):
    run("eval truth.json found.json --plots plots")
    names = {file.stem for file in (tmp_path / "plots").iterdir()}
    assert names == {"precision_recall", "ap", "confusion", "f1"}


@pytest.mark.parametrize("layout", ["list", "coco", "voc", "yolo", "xywh"])
def test_nms_keeps_the_format_and_agrees_with_tune(run, tmp_path, layout):
    path, layout = (
        (tmp_path / "found.json", "coco")
        if layout == "list"
        else (export(tmp_path / "raw", layout, TRUTH, RESULTS), layout)
    )
    kept = sum(
        len(boxops.batched_nms(image["boxes"], image["scores"], image["labels"], 0.6))
        for image in as_tensors(TRUTH, RESULTS)[0]
    )
    for source, output, count in ((path.name, "once", len(RESULTS)), ("once", "twice", kept)):
        printed = run(f"nms {source} --detection-layout {layout} --iou 0.6 -o {output}")
        assert printed == {"detections": count, "kept": kept, "output": output}
    best = run("tune truth.json found.json --thresholds 0.6")["best"]
    assert evaluate("truth.json", Source("once", layout)).mAP == best["mAP"]
    assert best["kept"] == kept < len(RESULTS)


@pytest.mark.parametrize("layout", ["coco", "voc", "yolo", "xywh"])
@pytest.mark.parametrize(
    ("options", "for_nms", "for_tune"),
    [
        ("--soft gaussian --sigma 0.2", "", ""),
        ("--soft linear", "--iou 0.3", "--thresholds 0.3"),
        ("--metric diou", "--iou 0.2", "--thresholds 0.2"),
    ],
)
def test_other_methods_agree_with_tune(run, tmp_path, layout, options, for_nms, for_tune):
    path = export(tmp_path / "raw", layout, TRUTH, RESULTS).name
    reading = f"--detection-layout {layout} --image-size {WIDTH} {HEIGHT}"
    kept = run(f"nms {path} {reading} {options} {for_nms} -o out")["kept"]
    best = run(f"tune truth.json found.json {options} {for_tune}")["best"]
    assert (kept, evaluate("truth.json", Source("out", layout)).mAP) == (best["kept"], best["mAP"])


@pytest.mark.parametrize(
    ("options", "scores"),
    [
        ("", [0.9, 0.8]),
        ("--metric ios", [0.9]),
        ("--soft linear --iou 0.3", [0.9, 0.8 * 0.6]),
        ("--soft gaussian", [0.9, 0.8 * math.exp(-0.16 / 0.5)]),
        ("--soft gaussian --sigma 0.01", [0.9]),
    ],
)
def test_nms_methods(run, tmp_path, options, scores):
    write(tmp_path / "a.txt", "cat 0.9 0 0 10 10\ncat 0.8 0 0 10 4")
    run(f"nms a.txt -o b.txt {options}")
    rows = (tmp_path / "b.txt").read_text().splitlines()
    assert [float(row.split()[1]) for row in rows] == pytest.approx(scores)


def test_nms_leaves_the_kept_rows_as_they_were(run, tmp_path):
    write(tmp_path / "a.txt", "cat,.50,0,0,9,9\r\n\r\ncat,.90,0,0,9,9\r\ndog,.1,0,0,9,9\r\n")
    run("nms a.txt -o b.txt")
    assert (tmp_path / "b.txt").read_bytes() == b"cat,.90,0,0,9,9\r\ndog,.1,0,0,9,9\r\n"
    assert run("nms a.txt -o b.txt --class-agnostic")["kept"] == 1

    box = {**RESULTS[0], "track": [{"id": 4}]}
    write(tmp_path / "a.json", {"info": "mine", "annotations": [box, box]})
    run("nms a.json -o b.json")
    assert json.loads((tmp_path / "b.json").read_text()) == {"info": "mine", "annotations": [box]}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval found.json truth.json", "swapped?"),
        ("eval truth.json absent", "absent: no such file"),
        ("eval truth.json found.json --truth-layout xy", "layout must be one of"),
        ("eval truth.json found.json --csv truth.json", "this is an input"),
        ("eval truth.json found.json --plots truth.json", "truth.json"),
        ("nms found.json -o found.json", "this is an input"),
        ("nms found.json -o link.json", "this is an input"),
        ("nms raw -o raw/../raw", "this is an input"),
        ("nms raw -o raw/a.txt", "this is an input"),
        ("nms raw -o truth.json", "is not a folder"),
        ("nms found.json -o raw", "nor an empty folder"),
        ("nms found.json -o out --iou 50", "iou_threshold"),
        ("nms found.json -o out --sigma 1", "--sigma needs --soft gaussian"),
        ("nms found.json -o out --soft gaussian --sigma 0", "sigma"),
        ("tune truth.json found.json --soft gaussian --thresholds 0.5", "has no IoU threshold"),
        ("draw found.json -o a.png", "--image must be one of"),
        ("draw raw -o a.png --photo truth.json", "cannot identify image"),
        ("draw none.json -o a.png", "no detections to draw"),
        ("draw raw -o a.xyz", "xyz"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(tmp_path, capsys, command, message):
    write(tmp_path / "raw", {"a.txt": "cat 1 0 0 9 9"})
    write(tmp_path / "none.json", [])
    link = os.link if sys.platform == "win32" else os.symlink  # which needs a privilege there
    link("found.json", "link.json")
    before = contents(tmp_path)
    assert main(command.split()) == 2
    printed = capsys.readouterr()
    assert not printed.out and message in printed.err and printed.err.count("\n") == 1
    assert contents(tmp_path) == before


def test_a_failure_midway_leaves_no_output(tmp_path, monkeypatch):
    def fail_on_the_second(file, contents, *others):
        if not contents:
            raise OSError("no space left")
        return ""

    write(tmp_path / "raw", {"a.txt": "cat 1 0 0 9 9", "b.txt": ""})
    before = contents(tmp_path)
    monkeypatch.setattr(text, "rewrite", fail_on_the_second)
    assert main(["nms", "raw", "-o", "out"]) == 2
    assert contents(tmp_path) == before


def test_running_out_of_memory_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(Path, "read_bytes", lambda file: bytes(2**60))
    assert main(["eval", "truth.json", "found.json"]) == 2
    assert capsys.readouterr().err == "boxops eval: out of memory\n"


def run_script(stdout, **environment):
    script = "from boxops_numpy.cli import script; raise SystemExit(script())"
    return subprocess.run(
        [sys.executable, "-c", script, "eval", "truth.json", "found.json"],
        env=os.environ | environment | {"PYTHONPATH": str(Path(boxops.__file__).parents[1])},
        stdout=stdout,
        stderr=subprocess.PIPE,
    )


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = run_script(writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_ascii_terminal_gets_the_report():
    done = run_script(subprocess.PIPE, PYTHONIOENCODING="ascii")
    assert b"mAP" in done.stdout and b"\\u043a" in done.stdout and not done.stderr


@pytest.mark.parametrize("output", ["photos/a.png", "photos/night/b.jpg", "photos/night/b.png"])
def test_draw_leaves_the_photos_alone(tmp_path, capsys, output):
    write(tmp_path / "photos", {"night": {}})
    write(tmp_path / "a.txt", "cat 1 0 0 9 9")
    for name in ("a.png", "night/b.jpg"):
        Image.new("L", (20, 20)).save(tmp_path / "photos" / name)
    before = contents(tmp_path)
    assert main(["draw", "a.txt", "--images", "photos", "-o", output]) == 2
    assert "would replace the photo" in capsys.readouterr().err and contents(tmp_path) == before


def test_a_missing_extra_is_named(monkeypatch, capsys):
    for module in ("cli.draw", "plots.overlay"):
        monkeypatch.delitem(sys.modules, f"boxops_numpy.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["draw", "found.json", "-o", "a.png"]) == 2
    assert 'needs matplotlib: run `pip install "boxops[eval]"`' in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    ["bin/boxops eval truth.json found.json", "bin/boxops tune truth.json found.json"],
)
def test_a_command_imports_only_what_it_needs(tmp_path, monkeypatch, command):
    write(tmp_path / "bin", {"boxops": "from boxops_numpy.cli import script\nscript()"})
    monkeypatch.setenv("PYTHONPATH", str(Path(boxops.__file__).parents[1]))
    arguments = [sys.executable, "-X", "importtime", *command.split()]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "mAP" in done.stdout and "numpy" in imported
    assert not imported & {"torch", "scipy", "matplotlib", "PIL", "yaml", "tqdm"}


def test_tune_finds_the_threshold_between_neighbours_and_duplicates(run, tmp_path):
    write(tmp_path / "a.txt", "cat 0 0 100 100\ncat 40 0 140 100")  # IoU 0.43
    rows = "cat 0.9 0 0 100 100\ncat 0.8 0 0 100 58\ncat 0.7 40 0 140 100"  # 0.58 with the first
    write(tmp_path / "raw", {"a.txt": rows})
    printed = run("tune a.txt raw --plot tune.svg")
    perfect = [trial["iou_threshold"] for trial in printed["trials"] if trial["mAP"] == 1]
    assert perfect == [0.45, 0.5, 0.55] and printed["best"]["iou_threshold"] == 0.45
    assert printed["mAP_without_nms"] < 1 and "best: 0.45" in (tmp_path / "tune.svg").read_text()


def test_draw(run, tmp_path):
    Image.new("RGB", (100, 50)).save(tmp_path / "b.jpg")
    write(tmp_path / "raw", {"a.txt": "", "b.txt": "0 .2 .5 .2 .4 .9\n0 .2 .5 .2 .4 .8"})
    write(tmp_path / "wanted", {"b.txt": "0 10 15 30 35\n0 60 15 80 35", "c.txt": "0 0 0 9 9"})
    command = "draw raw --detection-layout yolo -o out.png"
    same = {"image": "b", "output": "out.png"}
    assert run(f"{command} --photo b.jpg") == same | {"kept": 1, "suppressed": 1}
    assert run(f"{command} --truth wanted --image b --images .") == same | {
        "TP": 1,
        "FP": 1,
        "FN": 1,
    }
    assert Image.open(tmp_path / "out.png").format == "PNG"


def test_plots_leave_the_photos_alone(tmp_path, capsys):
    Image.new("L", (8, 8)).save(write(tmp_path / "photos", {}) / "f1.png")
    before = contents(tmp_path / "photos")
    command = "eval truth.json found.json --images photos --plots photos"
    assert main(command.split()) == 2
    assert "would replace the photo" in capsys.readouterr().err
    assert contents(tmp_path / "photos") == before
