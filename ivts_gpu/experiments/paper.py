"""The accuracies that arXiv 2504.04667 reports, in percent. None was measured by this project."""

from ivts_gpu.experiments.tasks import POINTS

TEST_PER_CLASS = 100
_IMAGE_ROWS = (
    *(f"adaptive, ν = {nu}" for nu in (1, 5, 10, 15, 20)),
    *(f"K{number} at π/18" for number in range(1, 6)),
)
# Tables 1, 3, 5, 7 and 9. B, H, S and T are Beijing, Harbin, Sanya and Taiyuan.
_IMAGES = {
    "DGP1": (91.67, 81.5, 88.98, 95.83, 91.67, 85.83, 87.08, 96.35, 99.7, 99.8),
    "DGP2": (85.42, 66.67, 75.0, 72.92, 68.32, 87.35, 93.33, 96.67, 99.9, 99.85),
    "DGP3": (80.56, 80.83, 83.33, 85.42, 76.28, 83.82, 90.62, 95.56, 99.8, 99.9),
    "C1": (88.33, 89.44, 95.67, 96.43, 88.34, 98.33, 94.55, 92.48, 98.67, 96.44),
    "C2": (86.72, 89.58, 97.22, 92.36, 95.83, 83.55, 73.09, 69.58, 89.08, 88.67),
    "H-S, temperature": (83.33, 91.66, 92.22, 91.66, 91.25, 100.0, 100.0, 100.0, 100.0, 99.98),
    "S-T-B, temperature": (85.52, 95.83, 94.44, 91.67, 83.33, 86.67, 91.67, 95.0, 98.26, 93.02),
    "H-S-T-B, temperature": (70.0, 66.67, 71.21, 83.33, 75.0, 88.85, 81.62, 85.95, 91.44, 90.24),
    "H-S, 6 variables": (95.83, 95.83, 93.33, 89.58, 100.0, 69.71, 70.47, 71.19, 95.54, 91.72),
    "S-T-B, 6 variables": (98.96, 97.22, 97.22, 91.67, 93.52, 72.0, 73.0, 72.62, 91.89, 95.47),
    "H-S-T-B, 6 variables": (87.5, 84.72, 93.75, 87.5, 91.67, 73.62, 73.89, 73.9, 89.74, 95.07),
    "fine-grained": (91.67, 83.34, 87.5, 91.67, 95.83, 86.11, 87.5, 87.5, 89.62, 89.15),
}
# Tables 2, 4, 6 and 8: the best of each family from the centre, range, lower and upper bound.
_FAMILIES = {
    "DGP1": {
        "distance": (19.6, 21.4, 18.4, 20.4),
        "dictionary": (23.6, 20.8, 21.0, 30.8),
        "shapelet": (22.0, 18.2, 21.6, 21.2),
        "ensemble": (22.4, 20.6, 82.0, 86.2),
        "deep": (24.0, 24.75, 85.75, 85.25),
    },
    "DGP2": {
        "distance": (20.6, 25.6, 19.2, 23.6),
        "dictionary": (20.0, 33.2, 21.8, 27.6),
        "shapelet": (21.2, 50.8, 19.8, 44.4),
        "ensemble": (34.0, 45.0, 54.0, 45.2),
        "deep": (52.5, 67.0, 64.75, 76.0),
    },
    "DGP3": {
        "distance": (21.8, 22.0, 19.6, 21.2),
        "dictionary": (19.6, 32.8, 21.8, 24.8),
        "shapelet": (25.8, 62.4, 18.8, 48.4),
        "ensemble": (31.4, 60.6, 49.4, 65.8),
        "deep": (48.0, 72.75, 55.25, 79.25),
    },
    "C1": {
        "distance": (37.33, 38.67, 37.33, 37.33),
        "dictionary": (71.0, 70.33, 65.67, 73.0),
        "ensemble": (82.33, 75.67, 76.67, 71.33),
        "deep": (99.17, 99.58, 99.58, 100.0),
    },
    "C2": {
        "distance": (17.0, 20.8, 18.2, 20.4),
        "dictionary": (18.6, 38.2, 18.6, 30.2),
        "ensemble": (23.2, 37.4, 21.6, 41.6),
        "deep": (55.25, 77.5, 88.5, 90.75),
    },
    "H-S, temperature": {
        "distance": (55.56, 58.73, 61.9, 69.84),
        "dictionary": (65.08, 69.84, 65.08, 68.25),
        "shapelet": (82.54, 65.08, 74.6, 76.19),
        "ensemble": (79.37, 87.3, 88.89, 80.95),
        "deep": (92.0, 90.0, 92.0, 92.0),
    },
    "S-T-B, temperature": {
        "distance": (33.83, 48.12, 38.35, 27.82),
        "dictionary": (38.35, 35.34, 39.85, 38.35),
        "shapelet": (38.35, 43.61, 50.38, 48.87),
        "ensemble": (45.11, 54.14, 57.14, 50.38),
        "deep": (59.43, 59.43, 65.09, 60.38),
    },
    "H-S-T-B, temperature": {
        "distance": (23.84, 34.43, 25.82, 21.19),
        "dictionary": (26.49, 33.11, 29.14, 34.44),
        "shapelet": (43.71, 31.13, 39.07, 36.42),
        "ensemble": (39.07, 49.01, 50.99, 42.38),
        "deep": (54.55, 55.37, 58.68, 57.02),
    },
    "H-S, 6 variables": {
        "distance": (92.06, 90.48, 88.89, 92.06),
        "dictionary": (76.19, 69.84, 80.95, 82.54),
        "ensemble": (93.65, 79.37, 87.3, 90.48),
        "deep": (100.0, 100.0, 100.0, 100.0),
    },
    "S-T-B, 6 variables": {
        "distance": (100.0, 66.17, 100.0, 98.5),
        "dictionary": (64.66, 42.86, 59.4, 72.18),
        "ensemble": (58.65, 48.12, 58.65, 56.39),
        "deep": (100.0, 100.0, 100.0, 100.0),
    },
    "H-S-T-B, 6 variables": {
        "distance": (96.03, 67.55, 96.69, 93.38),
        "dictionary": (52.98, 46.36, 56.29, 58.28),
        "ensemble": (61.59, 45.7, 58.28, 54.97),
        "deep": (99.17, 99.17, 99.17, 99.17),
    },
    "fine-grained": {
        "distance": (77.78, 94.44, 77.78, 90.74),
        "dictionary": (51.85, 66.67, 59.26, 50.0),
        "ensemble": (83.33, 83.33, 83.33, 83.33),
        "deep": (97.62, 97.62, 95.24, 97.62),
    },
}
STATIONS = tuple(_IMAGES)[5:]

# Indexed by ResultKey: table, task and row.
PAPER_ACCURACIES = {
    ("images", task, row): accuracy
    for task, accuracies in _IMAGES.items()
    for row, accuracy in zip(_IMAGE_ROWS, accuracies, strict=True)
} | {
    (point, task, family): accuracy
    for task, families in _FAMILIES.items()
    for family, accuracies in families.items()
    for point, accuracy in zip(POINTS, accuracies, strict=True)
}
