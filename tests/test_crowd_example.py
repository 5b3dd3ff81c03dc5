import runpy
from pathlib import Path


def test_nms_merges_the_two_people_and_soft_nms_keeps_both(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/crowd.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1:] == [
        "NMS keeps",
        "  front person: 0.95",
        "Soft-NMS keeps",
        "  front person: 0.95",
        "  person behind: 0.46",
    ]
