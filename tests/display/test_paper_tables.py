"""to_latex and to_markdown."""

import shutil
import subprocess

import pytest
from bars import CLASSES
from bars import evaluate_bars as evaluate_bars

import pantk

NAME = r"[a_b] & 5% $x$ #{c} ~^\ <i>|*--"


@pytest.fixture(scope="module")
def comparison():
    """PQ of "old": car 0.6, bus 0.6, road 1. PQ of "new": 0.8 and 0.9 in its two runs."""
    split = {"split": ["seen", "unseen", "seen"]}
    runs = [evaluate_bars([16] * 3), evaluate_bars([18] * 3)]
    return pantk.compare({"old": evaluate_bars([12, 12, 20], **split), "new": runs})


def parse_markdown_table(markdown):
    header, _, *rows = (line for line in markdown.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line[2:-2].split(" | ")] for line in (header, *rows)]


def test_latex_has_grouped_header_bold_best_scores_and_caption(comparison):
    lines = [line.strip() for line in comparison.to_latex(["pq", "tp"], label="t:a").splitlines()]
    start = lines.index(r"\begin{tabular}{lrrrrrr}")
    deviation = r"\,{\scriptsize$\pm$\,7.1}"
    assert lines[start + 2 : start + 7] == [
        r"& \multicolumn{2}{c}{All} & \multicolumn{2}{c}{Things} & \multicolumn{2}{c}{Stuff} \\",
        r"\cmidrule(lr){2-3} \cmidrule(lr){4-5} \cmidrule(lr){6-7}",
        r"Model & PQ & TP & PQ & TP & PQ & TP \\",
        r"\midrule",
        r"old & 73.3 & 36 & 60.0 & 24 & \textbf{100.0} & 12 \\",
    ]
    assert lines[start + 7].split(" & ")[1::2] == [rf"\textbf{{85.0}}{deviation}"] * 2 + [
        f"85.0{deviation}"
    ]
    assert r"\label{t:a}" in lines
    assert lines[3] == (
        r"\caption{PQ at IoU $>$ 0.5; 12 images. Scores are in \%, the best in bold. "
        r"Mean $\pm$ standard deviation over runs (old: 1, new: 2).}"
    )


def test_markdown_supports_by_per_class_and_differences(comparison):
    assert parse_markdown_table(comparison.to_markdown("pq", by="split", digits=0)) == [
        ["Model", "All PQ", "seen PQ", "unseen PQ"],
        ["old", "73", "80", "60"],
        ["new", *["**85** ± 7"] * 3],
    ]
    classes = parse_markdown_table(comparison.to_markdown(per_class=True))
    assert [row[0] for row in classes] == ["Class", "car", "bus", "road", "All", "Things", "Stuff"]
    assert classes[3] == ["road", "**100.0**", "85.0 ± 7.1"]
    table = parse_markdown_table(
        comparison.sel(model=["new", "old"], run=0).to_markdown("pq", differences=True)
    )
    assert [row[-2:] for row in table] == [
        ["ΔPQ", "95% interval"],
        ["–", "–"],
        ["−6.7", "[−6.7, −6.7]"],
    ]


def test_result_table_has_integer_counts_default_columns_and_no_bold():
    result = evaluate_bars([20, 8, 16])
    assert parse_markdown_table(result.to_markdown(["pq", "sq", "rq"]))[1][:3] == [
        "60.0",
        "60.0",
        "66.7",
    ]
    assert parse_markdown_table(
        result.to_markdown(["pq", "sq", "rq", "tp", "fp", "fn"], per_class=True)
    )[2:4] == [
        ["bus", "0.0", "0.0", "0.0", "0", "12", "12"],
        ["road", "80.0", "80.0", "100.0", "12", "0", "0"],
    ]
    assert "bold" not in result.to_latex() and "textbf" not in result.to_latex()
    assert parse_markdown_table(result.to_markdown())[0][:4] == [
        "All mIoU",
        "All mAcc",
        "All aAcc",
        "All PQ",
    ]
    assert parse_markdown_table(pantk.evaluate([[1, 1]], [[1, 1]]).to_markdown())[0] == (
        ["PQ", "SQ", "RQ", "Precision", "Recall", "F1", "Accuracy"]
    )
    assert (
        "PQ$^\\dagger$ at IoU $>$ 0.7"
        in result.rescore(metric="pq_dagger", threshold=0.7).to_latex()
    )


def test_scores_tied_after_rounding_are_all_bold():
    almost_perfect = evaluate_bars([[20] * 3] * 11 + [[19, 20, 20]])  # 99.86
    comparison = pantk.compare({"a": almost_perfect, "b": evaluate_bars([20] * 3)})
    assert [row[1] for row in parse_markdown_table(comparison.to_markdown(digits=0))[1:]] == [
        "**100**"
    ] * 2
    assert [row[1] for row in parse_markdown_table(comparison.to_markdown())[1:]] == [
        "99.9",
        "**100.0**",
    ]


@pytest.fixture(scope="module")
def special_name_comparison():
    result = evaluate_bars([20] * 3, [CLASSES[0] | {"name": NAME}, *CLASSES[1:]])
    return pantk.compare({"α≥1\nx": result, NAME: [result, result]})


def test_names_are_escaped(special_name_comparison):
    escaped = (
        r"{[}a\_b{]} \& 5\% \$x\$ \#\{c\} \textasciitilde{}\textasciicircum{}\textbackslash{} "
        r"$<$i$>$$|${*}-{}-"
    )
    # Occurrences: the class name, the model name, caption=, and the run counts in the caption.
    assert special_name_comparison.to_latex(per_class=True, caption=NAME).count(escaped) == 4
    assert r"$\alpha$$\geq$1 x & " in special_name_comparison.to_latex()
    escaped = r"\[a\_b\] &amp; 5% \$x\$ #{c} \~^\\ &lt;i&gt;\|\*--"
    assert special_name_comparison.to_markdown(per_class=True, caption=NAME).count(escaped) == 4


def test_long_latex_table_is_split_and_labeled_once():
    result = evaluate_bars([20] * 50, [{"id": n, "name": f"class {n}"} for n in range(50)])
    first, second = result.to_latex(per_class=True, label="all").split(r"\end{table}")[:2]
    assert first.count("class ") + second.count("class ") == 50 and "All &" in second
    assert r"\label" not in second and "Continued" in second


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["pq", "map"]}, "columns must be one of 'pq'"),
        ({"columns": []}, r"columns must be .* got \[\]"),
        ({"digits": -1}, "digits"),
        ({"edges": [1]}, "by="),
        ({"per_class": True, "by": "size"}, "per_class= and by="),
        ({"columns": "tp", "differences": True}, "needs a score.*'tp'"),
        ({"label": "a}b"}, "label"),
    ],
)
def test_invalid_table_options_raise_input_error(comparison, options, message):
    with pytest.raises(pantk.InputError, match=message):
        comparison.to_latex(**options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(comparison, special_name_comparison, tmp_path):
    tables = [
        comparison.to_latex(differences=True, wide=True, label="tab:a_b"),
        special_name_comparison.to_latex(per_class=True, caption=NAME),
        special_name_comparison.to_latex(by={NAME: [1]}),
        comparison.results["old"].to_latex(),
    ]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs, graphicx}\begin{document}"
    (tmp_path / "t.tex").write_text("\n".join([preamble, *tables, r"x\end{document}"]), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "t.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout
