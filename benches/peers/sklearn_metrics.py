"""The factor metrics on NumPy and scikit-learn, from their definitions in docs/metrics.md.

Codes are N×d and factors N×K indices. A part is a pair of those.
"""

from __future__ import annotations

import numpy as np
from scipy.stats import entropy
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score
from sklearn.svm import LinearSVC

Part = tuple[np.ndarray, np.ndarray]
Scores = dict[str, float]

# Whether codes are sampled, the points behind the overall variance, the threshold, the batch,
# and the training and test votes.
PROTOCOLS = {
    "disentanglement_lib": (False, 10_000, 0.05, 64, 10_000, 5_000),
    "clg": (False, 10_000, 0.1, 64, 10_000, 5_000),
    "cfasl": (True, 100, 0.06, 100, 800, 0),
}


class Sharing:
    """Draws points that share a factor's value with given points."""

    def __init__(self, values: np.ndarray, random: np.random.Generator) -> None:
        self.values, self.random = values, random
        self.order = np.argsort(values)
        self.counts = np.bincount(values)
        self.starts = np.cumsum(self.counts) - self.counts

    def like(self, points: np.ndarray) -> np.ndarray:
        values = self.values[points]
        return self.order[self.starts[values] + self.random.integers(self.counts[values])]


def fvm(
    data: Part, logvar: np.ndarray, category: np.ndarray, protocol: str, seed: int = 0
) -> Scores:
    (mu, factors), random = data, np.random.default_rng(seed)
    sampled, overall, threshold, batch, train, test = PROTOCOLS[protocol]
    sharing = [Sharing(column, random) for column in factors.T]

    def variances(points: np.ndarray) -> np.ndarray:
        codes, n = mu[points], len(points)
        if sampled:
            codes = codes + np.exp(logvar[points] / 2) * random.normal(size=codes.shape)
        gini = (n * n - (np.bincount(category[points]) ** 2).sum()) / (2 * n * (n - 1))
        return np.append(codes.var(0, ddof=1), gini)

    scale = variances(random.integers(len(mu), size=overall))
    held = random.integers(len(sharing), size=train + test)
    firsts = random.integers(len(mu), size=len(held))
    ratios = np.array([variances(sharing[k].like(np.full(batch, i))) for k, i in zip(held, firsts)])
    ratios = np.where(np.sqrt(scale) >= threshold, ratios / scale, np.inf)

    def accuracy(winners: np.ndarray) -> float:
        tally = np.zeros((len(scale), len(sharing)))
        np.add.at(tally, (winners[:train], held[:train]), 1)
        return float((tally.argmax(1)[winners] == held)[-(test or train) :].mean())

    return {"fvm": accuracy(ratios.argmin(1)), "fvm_continuous": accuracy(ratios[:, :-1].argmin(1))}


def beta_vae(data: Part, seed: int = 0) -> Scores:
    (codes, factors), random = data, np.random.default_rng(seed)
    sharing = [Sharing(column, random) for column in factors.T]
    held = random.integers(len(sharing), size=15_000)
    firsts = random.integers(len(codes), size=(len(held), 64))
    x = np.array([abs(codes[i] - codes[sharing[k].like(i)]).mean(0) for k, i in zip(held, firsts)])
    classifier = LogisticRegression(max_iter=1000).fit(x[:10_000], held[:10_000])
    return {"beta_vae": classifier.score(x[10_000:], held[10_000:])}


def mean_gap(by_factor: list[list[float]]) -> float:
    ranked = np.sort(by_factor)
    return float((ranked[:, -1] - ranked[:, -2]).mean())


def mig(train: Part) -> Scores:
    bins = [np.digitize(code, np.histogram_bin_edges(code, 20)[:-1]) for code in train[0].T]
    told = [[mutual_info_score(y, x) / entropy(np.bincount(y)) for x in bins] for y in train[1].T]
    return {"mig": mean_gap(told)}


def sap(train: Part, test: Part) -> Scores:
    def accuracy(code: int, factor: int) -> float:
        machine = LinearSVC(C=0.01, class_weight="balanced", tol=1e-10)
        machine.fit(train[0][:, [code]], train[1][:, factor])
        return machine.score(test[0][:, [code]], test[1][:, factor])

    codes, factors = (range(array.shape[1]) for array in train)
    correlations = [[np.corrcoef(x, y)[0, 1] ** 2 for x in train[0].T] for y in train[1].T]
    return {
        "sap": mean_gap([[accuracy(code, factor) for code in codes] for factor in factors]),
        "sap_continuous": mean_gap(correlations),
    }


def boost(train: Part, test: Part, factor: int) -> tuple[np.ndarray, float]:
    model = GradientBoostingClassifier(random_state=0).fit(train[0], train[1][:, factor])
    return model.feature_importances_, model.score(test[0], test[1][:, factor])


def dci(boosted: list[tuple[np.ndarray, float]]) -> Scores:
    """From the `boost` of each factor."""

    def concentration(rows: np.ndarray) -> float:
        spread = entropy(rows + 1e-11, base=rows.shape[1], axis=1)
        return float(np.average(1 - spread, weights=rows.sum(1)))

    importance, accuracies = map(np.array, zip(*boosted))
    return {
        "dci_disentanglement": concentration(importance.T),
        "dci_completeness": concentration(importance),
        "dci_informativeness": float(accuracies.mean()),
    }


def categories(train: Part, test: Part) -> Scores:
    """The parts hold one category for each point in place of codes."""
    nmi = [normalized_mutual_info_score(train[0], y) for y in train[1].T]
    best = int(np.argmax(nmi))
    tally = np.zeros((train[0].max() + 1, train[1].max() + 1))
    np.add.at(tally, (train[0], train[1][:, best]), 1)
    right = tally.argmax(1)[test[0]] == test[1][:, best]
    return {"category_nmi": nmi[best], "category_accuracy": float(right.mean())}
