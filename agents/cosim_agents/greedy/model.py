"""The sample mean of each edge."""

from cosim_agents.edge_statistics import EdgeStatistics
from cosim_agents.features import EdgeFeatures
from cosim_agents.policies import Decision, Prediction


class SampleMeanModel(EdgeStatistics):
    """A point estimate for each edge, without a standard deviation."""

    def __init__(self, features: EdgeFeatures, prior: float) -> None:
        """Create the model.

        Args:
            features: The source of the targets.
            prior: The estimate for an edge without observations, in seconds.
        """
        super().__init__(features)
        self.prior = prior

    def predict(self, decision: Decision) -> Prediction:
        """Predict the sample means.

        Args:
            decision: Unused.

        Returns:
            Each edge's sample mean, or `prior`.
        """
        return Prediction(self.compute_means(self.prior))
