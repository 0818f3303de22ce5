"""How often 95% intervals contain the true score, by simulation.

    python benchmarks/interval_coverage.py [--trials N] [population ...]

A population is a large generated set, and its score is the true value. Each trial draws a small
test set from it, and computes one model's intervals and its paired differences from another.
A cell is the percentage of the trials with bounds that contain the true value, and "-" means that
fewer than a tenth of the trials had bounds.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import pantk

IMAGE_KEYS = [
    "pq", "class_agnostic_pq", "miou", "fwiou", "macc", "aacc", "pc", "match_dice",
    "rvd", "aji", "foreground_dice", "voi_split", "voi_merge", "adapted_rand_error", "msa",
]  # fmt: skip


class Population(NamedTuple):
    results: list[pantk.Result]
    keys: list[str]
    unit_of_image: np.ndarray
    sample_sizes: tuple[int, ...]


def build_street_population() -> Population:
    scenes = pantk.datasets.street_scenes(1500, size=(96, 192))
    results = [
        pantk.evaluate(scenes.truth, pred, measure="distances")
        for pred in (scenes.baseline, scenes.improved)
    ]
    return Population(
        results, [*IMAGE_KEYS, "pq_dagger", "assd", "hd95", "nsd"], np.arange(1500), (10, 30, 100)
    )


def build_long_tail_population() -> Population:
    """Strips of 8 objects in 133 classes with Zipf frequencies. Rarer classes are harder."""
    rng, image_count, class_count, width = np.random.default_rng(0), 6000, 133, 20
    frequencies = 1 / np.arange(1, class_count + 1)
    classes = 1 + rng.choice(class_count, (image_count, 8), p=frequencies / frequencies.sum())
    difficulty = 0.3 * classes / class_count + rng.uniform(0, 0.2, (image_count, 1))
    shared_noise = rng.uniform(0, 0.3, classes.shape)
    categories = [{"id": id_, "isthing": 1} for id_ in range(1, class_count + 1)]

    def build_dataset(labels: np.ndarray, fractions: np.ndarray) -> object:
        is_covered = np.arange(width) < np.round(width * fractions)[..., None]
        maps = np.where(is_covered, (1000 * labels + np.arange(1, 9))[..., None], 0)
        options = {"encoding": "packed", "divisor": 1000, "background": 0}
        return pantk.from_arrays(list(maps), categories=categories, **options)

    truth, results = build_dataset(classes, np.ones(classes.shape)), []
    for error_rate in (0.15, 0.1):
        is_wrong = rng.random(classes.shape) < error_rate
        labels = np.where(is_wrong, rng.permuted(classes, axis=0), classes)
        fractions = 1 - difficulty - shared_noise - rng.uniform(0, error_rate, classes.shape)
        results.append(pantk.evaluate(truth, build_dataset(labels, fractions)))
    return Population(results, IMAGE_KEYS, np.arange(image_count), (100, 500))


def build_video_population() -> Population:
    video = pantk.datasets.street_video(400, 6, size=(64, 128))
    results = [pantk.evaluate(video.truth, pred) for pred in (video.baseline, video.improved)]
    keys = ["pq", "stq", "aq", "stq_miou", "vpq", "lstq", "association", "classification"]
    return Population(results, keys, np.repeat(np.arange(400), 6), (5, 20))


POPULATIONS = {
    "street": build_street_population,
    "long_tail": build_long_tail_population,
    "video": build_video_population,
}


def measure_coverage(population: Population, sample_size: int, trial_count: int) -> pd.DataFrame:
    """The coverage in percent over (key, kind of interval)."""
    results, keys, unit_of_image, _ = population
    scores = [
        result.compute_scores(keys)[keys].sel(group="all").to_dataarray() for result in results
    ]
    true_values = np.array([scores[0], scores[1] - scores[0]])
    rng, bounds = np.random.default_rng(sample_size), []
    for seed in range(trial_count):
        units = rng.choice(unit_of_image.max() + 1, sample_size, replace=False)
        first, second = (result.sel(image=np.isin(unit_of_image, units)) for result in results)
        comparison = pantk.compare({"first": first, "second": second}, scores=keys, seed=seed)
        datasets = first.bootstrap(seed=seed, scores=keys), comparison.differences.isel(model=0)
        bounds.append([dataset[keys].sel(group="all").to_dataarray() for dataset in datasets])
    low, _, high = np.moveaxis(np.array(bounds), -1, 0)
    covered_count = ((low <= true_values) & (true_values <= high)).sum(axis=0)
    defined_count = (~np.isnan(low)).sum(axis=0)
    coverage = (
        100 * covered_count / np.where(defined_count >= trial_count / 10, defined_count, np.nan)
    )
    return pd.DataFrame(coverage.T, keys, ["own", "paired"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("populations", nargs="*", choices=POPULATIONS)
    parser.add_argument("--trials", type=int, default=300)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pantk.DataWarning)
    for name in options.populations or POPULATIONS:
        population = POPULATIONS[name]()
        tables = {
            size: measure_coverage(population, size, options.trials)
            for size in population.sample_sizes
        }
        table = pd.concat(tables, axis=1).to_string(float_format="{:.0f}".format, na_rep="-")
        print(f"{name}\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
