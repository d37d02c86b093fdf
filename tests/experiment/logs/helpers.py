import csv

from garage_lite.core import tabular


def write(log, step, values):
    for name, value in values.items():
        tabular.record(name, value)
    log.write_row(step)


def read_csv(folder):
    with (folder / "progress.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))
