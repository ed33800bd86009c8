"""The linear model as a scikit-learn estimator, for any feature matrix."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from nbdask.block import Block
from nbdask.classifiers.linear.batches import TrainingBatch, write_batch
from nbdask.classifiers.linear.calibration import find_calibration
from nbdask.classifiers.linear.encoding import build_design_matrix
from nbdask.classifiers.linear.feature_blocks.intercept import InterceptBlock
from nbdask.classifiers.linear.feature_blocks.words import WordBlock
from nbdask.classifiers.linear.layout import write_layout
from nbdask.classifiers.linear.problem import MAX_EPOCHS, TOLERANCE, Problem, RowCosts
from nbdask.classifiers.linear.solver import Solver
from nbdask.estimators.blockwise import BlockwiseClassifier
from nbdask.estimators.chunks import gather_training_data, validate_rows
from nbdask.evaluation.scores import Scores
from nbdask.features.hashing import compute_row_hashes
from nbdask.features.partial_counts import PartialCounts
from nbdask.filesystem.threads import map_in_threads
from nbdask.kernels.arrays import Float64Array
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import InMemoryArtifactStore


def _map_tasks(function: Callable[[Any], Any], items: Sequence[Any], _title: str) -> list[Any]:
    return map_in_threads(function, items)


class LinearClassifier(BlockwiseClassifier):
    """A linear SVM with a Naive Bayes prior on its weights, and calibrated probabilities.

    It is `--classifier linear` without feature extraction, so pass weighted rows, such as those of
    `TfidfTransformer(sublinear_tf=True)`. The training rows are held in memory; `nbdask.fit`
    streams them.

    Parameters
    ----------
    cost : the inverse of the regularization strength; `LinearSVC`'s C.
    bayes_prior : whether to regularize features less if their Naive Bayes log-count ratio is large.
        If False, the weights are those of `LinearSVC`.
    fit_prior : if False, every class has the same total weight, whatever its row count.
    tol : the duality gap at which to stop, as a fraction of the objective.
    max_iter : the maximum number of epochs.

    Examples
    --------
    >>> LinearClassifier().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0.9, 0.2]]).tolist()
    ['a']
    """

    def __init__(
        self,
        cost: float = 1.0,
        *,
        bayes_prior: bool = True,
        fit_prior: bool = True,
        tol: float = TOLERANCE,
        max_iter: int = MAX_EPOCHS,
    ) -> None:
        self.cost = cost
        self.bayes_prior = bayes_prior
        self.fit_prior = fit_prior
        self.tol = tol
        self.max_iter = max_iter

    def _check_parameters(self) -> None:
        if not 0 < self.cost < np.inf:
            raise ValueError(f"cost must be finite and > 0; got {self.cost}.")
        if not self.tol >= 0:
            raise ValueError(f"tol must be >= 0; got {self.tol}.")
        if not 1 <= self.max_iter < np.inf:
            raise ValueError(f"max_iter must be finite and >= 1; got {self.max_iter}.")

    def _build_problem(self, rows: csr_array, labels: csr_array) -> Problem:
        """Return an in-memory problem of one batch, whose last column is the intercept."""
        # Zero-padded names sort in index order.
        class_names = tuple(f"{index:06}" for index in range(labels.shape[1]))
        block = Block.from_matrix(rows, pa.array(np.arange(rows.shape[1])), labels, class_names)
        counts = PartialCounts.from_block(block).to_counts(keep_unseen=True)
        store = InMemoryArtifactStore()
        matrix = build_design_matrix([block.matrix, np.ones((len(block), 1))])
        write_batch(store, 0, [TrainingBatch(matrix, block.labels, compute_row_hashes(block))])
        priors = "data" if self.fit_prior else "uniform"
        return Problem(
            store,
            batch_count=1,
            layout=write_layout(
                store, [WordBlock(counts), InterceptBlock()], [counts, None], counts
            ),
            costs=RowCosts.from_priors(counts, float(self.cost), priors),
            bayes_prior=self.bayes_prior,
            tolerance=float(self.tol),
            max_epochs=int(self.max_iter),
        )

    def fit(self, X: Any, y: Any) -> Self:
        """Train on X, which is (rows, features), and the class y of each row."""
        self._check_parameters()
        rows, self.classes_, labels = gather_training_data(self, X, y)
        if len(self.classes_) < 2:
            raise ValueError("y must have at least 2 classes; got 1 class.")
        problem = self._build_problem(rows, labels)
        solver = Solver(problem, _map_tasks, os.cpu_count() or 1)
        self._calibration = find_calibration(solver, rows.shape[0], labels=None, at_least_one=False)
        if not solver.solve():
            warnings.warn(
                f"The solver has not converged with max_iter={self.max_iter}. Raise max_iter, or "
                "scale X.",
                ConvergenceWarning,
                stacklevel=2,
            )
        weights = [problem.store.read(ARRAYS_CODEC, name)[0] for name in solver.weight_files]
        self._weights = np.hstack(weights).astype(float)
        self.n_iter_ = solver.round_count
        # As in scikit-learn, a binary model exposes only the second class's row.
        class_weights = self._weights.T[1:] if len(self.classes_) == 2 else self._weights.T
        self.coef_ = class_weights[:, :-1]
        self.intercept_ = class_weights[:, -1]
        return self

    def _compute_scores(self, X: Any) -> Scores:
        return Scores(validate_rows(self, X) @ self._weights[:-1] + self._weights[-1])

    def decision_function(self, X: Any) -> Float64Array:
        """Return the (rows, classes) scores of in-memory X; with two classes, the second's only."""
        scores = self._compute_scores(X).values
        return scores[:, 1] if len(self.classes_) == 2 else scores
