import numpy as np
import pytest

import segprob

HALVES = segprob.Segmentation.from_labels(np.indices((10, 20))[1] > 9)
CLEAN = "row1,col1,row2,col2,same\n0,0,5,5,1\n0,0,5,15,0\n1,12,2,13,0\n3,1,4,18,0.5\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ",") + ";;;;\n",
        CLEAN.replace(",", "\t").upper(),
        "My experiment\n\n" + CLEAN.replace(",", ", "),
        'Trial,Response,X1,Y 1,x_2,y_2\n1,Same,0,0,5,5\n2,"DIFFERENT",0,0,15,5\n'
        "3,no,12.0,1,13,2\n4,0.5,1,3,18,4\n",
    ],
)
def test_a_file_as_people_save_it_scores_like_a_clean_one(tmp_path, text):
    (path := tmp_path / "pairs.csv").write_bytes(text.encode())
    scores = segprob.score_pairs(HALVES, path)
    assert scores.probability.tolist() == [1, 0, 1, 0]
    assert (scores.brier, scores.accuracy) == pytest.approx((1.25 / 4, 2.5 / 4))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,1,2,2,maybe\n", "line 6: same is 'maybe'"),
        (CLEAN + "1,1,2,,1\n", "line 6: col2"),
        (CLEAN + "1,1,2,2,0,5\n", "line 6 has more cells"),
        (CLEAN + "1,1,10,2,1\n", "line 6: a pixel is outside"),
        ("0,0,5,5,1\n", "no header"),
        (
            "image,"
            + CLEAN.replace("\n0", "\na,0").replace("\n1", "\nb,1").replace("\n3", "\nb,3"),
            "no result for image",
        ),
    ],
)
def test_a_faulty_file_names_its_line(tmp_path, text, message):
    (path := tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(segprob.InputError, match=message):
        segprob.score_pairs(HALVES, path)
