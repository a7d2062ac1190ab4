"""CPU time to classify and to learn a response, beside river's KNN and scikit-learn's SVM.

The responses are simulated. Both peers work on 8 principal components, projected by one matrix product,
and get the quicker of their set-ups: river's exact search and its approximate one are both timed.
"""

import time

import numpy as np
from river import neighbors
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from benchmarks.speed import report
from streamfesn.circuits.classifier import Classifier
from streamfesn.simulate.circuits import simulated_responses

TRAINED, TIMED, BATCH = 650, 650, 10_000
COMPONENTS = 8
SVM_REFITS = 20  # it is too slow to refit for every timed response
ROUNDS = 3


class Ours:
    def __init__(self, rows, labels):
        self.model = Classifier()
        self.model.learn_many(rows, labels)
        self.model.fit()
        self.classify, self.learn = self.model.judge, self.model.learn
        self.classify_many = self.model.judge_many


class OnComponents:
    def __init__(self, rows):
        pca = PCA(COMPONENTS, svd_solver="randomized", iterated_power=2, random_state=0).fit(rows)
        self.basis = np.ascontiguousarray(pca.components_.T / pca.explained_variance_**0.5)
        self.origin = pca.mean_ @ self.basis

    def project(self, rows):
        return rows @ self.basis - self.origin


class ExactKNN(OnComponents):
    def __init__(self, rows, labels):
        super().__init__(rows)
        self.model = neighbors.KNNClassifier(5, engine=self.engine())
        for point, label in zip(self.project(rows).tolist(), labels, strict=True):
            self.model.learn_one(dict(enumerate(point)), label)

    def engine(self):
        return neighbors.LazySearch(window_size=1000)

    def classify(self, row):
        return self.model.predict_one(dict(enumerate(self.project(row).tolist())))

    def learn(self, row, label):
        self.model.learn_one(dict(enumerate(self.project(row).tolist())), label)

    def classify_many(self, rows):
        return [self.model.predict_one(dict(enumerate(point))) for point in self.project(rows).tolist()]


class ApproximateKNN(ExactKNN):
    def engine(self):
        return None  # river's default


class SVM(OnComponents):
    def __init__(self, rows, labels):
        super().__init__(rows)
        self.points, self.labels = list(self.project(rows)), list(labels)
        self.model = SVC(C=10).fit(self.points, self.labels)

    def classify(self, row):
        return self.classify_many(row[None])

    def learn(self, row, label):
        self.points.append(self.project(row))
        self.labels.append(label)
        self.model.fit(np.array(self.points), self.labels)

    def classify_many(self, rows):
        return self.model.predict(self.project(rows))


def microseconds(work, count):
    start = time.process_time()
    work()
    return (time.process_time() - start) / count * 1e6


def timings(kind, rows, labels):
    """Microseconds a response, for each kind of work."""
    old = rows[:TRAINED], labels[:TRAINED]
    count = SVM_REFITS if kind is SVM else TIMED
    new = list(zip(rows[TRAINED : TRAINED + count], labels[TRAINED:], strict=False))
    batch = rows[: BATCH if kind in (Ours, SVM) else TIMED]
    first, second = kind(*old), kind(*old)
    return {
        "classify one": microseconds(lambda: [first.classify(row) for row in rows[-TIMED:]], TIMED),
        "classify a batch": microseconds(lambda: first.classify_many(batch), len(batch)),
        "learn one": microseconds(lambda: [first.learn(*pair) for pair in new], count),
        "learn a batch": microseconds(lambda: kind(*old), TRAINED),
        "learn a batch, then classify as many": microseconds(
            lambda: kind(*old).classify_many(rows[-TRAINED:]), TRAINED
        ),
        "classify, then learn": microseconds(
            lambda: [(second.classify(row), second.learn(row, label)) for row, label in new], count
        ),
    }


def run(data):
    rows, labels, _ = simulated_responses(BATCH)
    kinds = {"streamfesn": Ours, "KNN, exact": ExactKNN, "KNN, default": ApproximateKNN, "SVM": SVM}
    best = {}
    for name, kind in kinds.items():
        rounds = [timings(kind, rows, labels) for _ in range(1 if kind is ApproximateKNN else ROUNDS)]
        best[name] = {work: min(times[work] for times in rounds) for work in rounds[0]}
    report.heading("Circuits: µs of CPU a response", "Work", *kinds)
    for work, ours in best.pop("streamfesn").items():
        report.row(work, ours, *(report.against(times[work], ours) for times in best.values()))
    print(
        "\nTo learn one, streamfesn and the exact KNN only store it, and do the work when they classify."
        "\nThe last three rows include streamfesn's fitting and calibration. The peers pay for principal"
        "\ncomponents once a batch and never refit them, and give no calibrated probability and no `unknown`."
    )
