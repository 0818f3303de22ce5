"""Small results with known errors, and helpers that inspect a canvas."""

import numpy as np

import pantk

CLASSES = [
    {"id": 1, "name": "road", "isthing": 0, "color": [128, 64, 128]},
    {"id": 2, "name": "car", "isthing": 1},
    {"id": 3, "name": "truck", "isthing": 1},
    {"id": 4, "name": "自転車", "isthing": 1},
]


def evaluate_street(names=None, *, correct_truck=False):
    """Evaluate ten images of 60 × 90, each with one correctly predicted car.

    Image 3 has a truck in rows and columns 20 to 39, which is misclassified as a car unless
    `correct_truck`. Images 5 and 6 each have a missed bicycle, the larger one in image 6.
    """
    truth = np.full((10, 60, 90), 10)
    truth[:, 45:55, 5:15] = 21
    pred = truth.copy()
    truth[3, 20:40, 20:40], pred[3, 20:40, 20:40] = 31, 31 if correct_truck else 22
    truth[5, 5:9, 70:74], truth[6, 5:15, 70:80] = 41, 41
    classes = [
        category | {"name": name} for category, name in zip(CLASSES, names or (), strict=False)
    ]
    options = {"divisor": 10, "categories": classes or CLASSES, "dims": ("image", "y", "x")}
    if names:
        options["image_ids"] = [f"{names[0]} {n}" for n in range(10)]
    return pantk.evaluate(pantk.from_arrays(truth, **options), pantk.from_arrays(pred, **options))


def evaluate_volume():
    """Evaluate a volume with a centered missed object in slices 6 to 8, widest in slice 7."""
    truth = np.zeros((12, 40, 40), int)
    truth[6:9, 18:22, 18:22], truth[7, 10:30, 10:30], truth[:3, :5, :5] = 2, 2, 1
    datasets = (
        pantk.from_arrays(labels, dims=("z", "y", "x")) for labels in (truth, truth * (truth == 1))
    )
    return pantk.evaluate(*datasets)


GET_COLOR_SCRIPT = """(canvas, [x, y]) => {
  const { data } = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1);
  return "#" + [...data.slice(0, 3)].map((v) => v.toString(16).padStart(2, "0")).join("");
}"""


def wait_for_color(canvas, x, y, color):
    """Poll until the pixel has `color`. `x` and `y` are fractions of the canvas size."""
    for _ in range(300):
        if (actual := canvas.evaluate(GET_COLOR_SCRIPT, [x, y])) == color.lower():
            return
        canvas.page.wait_for_timeout(50)
    raise AssertionError(f"Expected color {color} at ({x}, {y}), got {actual}.")


def hover_at(canvas, x, y):
    box = canvas.bounding_box()
    canvas.hover(position={"x": x * box["width"], "y": y * box["height"]})
