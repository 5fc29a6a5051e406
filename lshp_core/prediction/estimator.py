"""The base class of estimators: scikit-learn's parameter interface, and forecasts."""

from abc import ABC, abstractmethod
from typing import Any, Self

import pandas as pd

from lshp_core.events.event_log import EventLog
from lshp_core.prediction.forecasts import Forecaster
from lshp_core.runtime.progress import Progress, ignore_progress


class Estimator(ABC):
    """Not a `BaseEstimator`, since importing scikit-learn would add a second to every command."""

    @abstractmethod
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, as `sklearn.clone` requires.

        Args:
            deep: Ignored, since no estimator contains another.

        Returns:
            The values by parameter name.
        """

    def set_params(self, **params: Any) -> Self:
        """Set some of the constructor's arguments, and discard any fit.

        Args:
            params: The new values by parameter name.

        Returns:
            This estimator.
        """
        vars(self).update(vars(type(self)(**self.get_params() | params)))
        return self

    @abstractmethod
    def forecaster(self, log: EventLog) -> Forecaster:
        """Create a forecaster for a log.

        Args:
            log: The users to forecast. It may contain users and actions that are new to the model.

        Returns:
            A `Forecaster`, as of the log's end.
        """

    def forecast(self, log: EventLog, user: object, n: int = 10) -> pd.DataFrame:
        """Forecast one user, as of the log's end.

        Args:
            log: A log that contains the user's history.
            user: The user's id.
            n: The maximum number of actions to return.

        Returns:
            The most probable next actions, each with its `probability` and main `reason`.
        """
        return self.forecaster(log).next_actions(user, n)

    def predict(self, log: EventLog, progress: Progress = ignore_progress) -> pd.DataFrame:
        """Forecast every user, as of the log's end.

        Args:
            log: The users' histories.
            progress: Called with a fraction and a message.

        Returns:
            One row per user, with return probabilities and the most probable next actions.
        """
        return self.forecaster(log).everyone(progress)
