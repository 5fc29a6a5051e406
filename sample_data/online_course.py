"""Simulated learners who watch 71 videos, rewatch some, review before exams, and drop out."""

from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from sample_data.simulated_user import Row, SimulatedUser, choose_weighted

LEARNER_COUNT = 4400
START, END = datetime(2025, 1, 13), datetime(2025, 4, 7)
EXAMS = (datetime(2025, 2, 17), datetime(2025, 3, 31))

# The drivers of completion, and a decoy page that is only correlated with it.
POSITIVE_DRIVERS = ("Study planner", "Study group")
NEGATIVE_DRIVER = "Playback error"
DECOY = "Download slides"

UNITS = {
    "Getting started": (
        "Welcome; What is data?; Tables and types; Installing the tools; A first analysis"
    ),
    "Describing data": (
        "Mean and median; Spread; Histograms; Outliers; Scatter plots; Correlation; Lab: summaries"
    ),
    "Probability": (
        "Chance; Conditional probability; Bayes' rule; Random variables; The "
        "binomial; The normal curve; Expectation; Lab: simulation"
    ),
    "Sampling": (
        "Samples and populations; Sampling bias; The central limit theorem; Standard "
        "errors; Confidence intervals; The bootstrap; Lab: resampling"
    ),
    "Testing": (
        "Hypotheses; P-values; The t-test; Power; Many comparisons; A/B tests; Lab: experiments"
    ),
    "Regression": (
        "Fitting a line; Least squares; Residuals; Several predictors; Interactions; "
        "Confounding; Transformations; Lab: regression"
    ),
    "Classification": (
        "Yes or no outcomes; Logistic regression; Odds; The confusion matrix; ROC "
        "curves; Nearest neighbours; Lab: classifiers"
    ),
    "Choosing a model": (
        "Overfitting; Bias and variance; Cross-validation; Ridge; The "
        "lasso; Feature selection; Lab: tuning"
    ),
    "Trees": (
        "Decision trees; Pruning; Bagging; Random forests; Boosting; "
        "Variable importance; Lab: ensembles"
    ),
    "Finding structure": (
        "Clustering; K-means; Hierarchies; Principal components; Reading "
        "components; Lab: segments; Telling the story; Where next"
    ),
}


class Video(NamedTuple):
    name: str
    unit: str
    week: int


VIDEOS = [
    Video(f"{week + 1}.{index} {title}", unit, week)
    for week, (unit, titles) in enumerate(UNITS.items())
    for index, title in enumerate(titles.split("; "), 1)
]
_VIDEO_INDEX = {video.name.partition(" ")[2]: index for index, video in enumerate(VIDEOS)}
# Maps the index of each difficult video to the earlier video that learners rewatch for it.
PREREQUISITES = {
    _VIDEO_INDEX[title]: _VIDEO_INDEX[prerequisite]
    for title, prerequisite in {
        "Bayes' rule": "Conditional probability",
        "The central limit theorem": "The normal curve",
        "Confidence intervals": "Standard errors",
        "P-values": "Conditional probability",
        "The t-test": "Standard errors",
        "Least squares": "Correlation",
        "Logistic regression": "Fitting a line",
        "The lasso": "Least squares",
        "Bagging": "The bootstrap",
        "Boosting": "Residuals",
        "Principal components": "Correlation",
    }.items()
}


class Persona(NamedTuple):
    continue_probability: float  # of one more video in the session
    days_between: float
    dropout_probability: float  # after each session
    rewatch_probability: float  # of repeating a video or its prerequisite
    skip_probability: float


PERSONAS = {
    "steady": Persona(0.66, 1.8, 0.018, 0.14, 0.01),
    "binge watcher": Persona(0.88, 6.0, 0.07, 0.06, 0.06),
    "struggler": Persona(0.68, 1.8, 0.055, 0.38, 0.01),
    "topic picker": Persona(0.68, 4.5, 0.11, 0.12, 0.15),
    "just looking": Persona(0.58, 3.0, 0.36, 0.08, 0.2),
}
PERSONA_SHARES = dict(zip(PERSONAS, (36, 18, 22, 12, 12), strict=True))


class Learner(SimulatedUser):
    def __init__(self, rng: Random, name: str, events: list[Row]) -> None:
        super().__init__(
            rng, name, START + timedelta(days=min(rng.expovariate(1 / 7), 60)), END, events
        )
        self.persona_name = choose_weighted(rng, PERSONA_SHARES)
        self.persona = PERSONAS[self.persona_name]
        self.video_index = 0
        self.dropout_probability = self.persona.dropout_probability
        self.watched_indices: set[int] = set()
        self.review_indices: list[int] = []

    def watch_video(self, index: int, is_complete: bool = True) -> None:
        minutes = 5 + index * 7 % 6 + 5 * ("Lab" in VIDEOS[index].name)
        if self.is_observed:
            self.watched_indices.add(index)
        self.record_action(
            VIDEOS[index].name,
            minutes * (60 if is_complete else 20),
            0.35 if is_complete else 0.7,
            unit=VIDEOS[index].unit,
        )

    def simulate_sessions(self) -> None:
        while self.is_observed:
            before_exam = any(timedelta(0) < exam - self.now < timedelta(days=5) for exam in EXAMS)
            if self.review_indices and self.draw_bernoulli(
                0.6 if before_exam or self.video_index == len(VIDEOS) else 0.08
            ):
                self.review_videos()
            else:
                self.watch_new_videos()
            if self.draw_bernoulli(
                0.45 if self.video_index == len(VIDEOS) else self.dropout_probability
            ):
                return
            self.schedule_return(
                self.rng.expovariate(1 / self.persona.days_between) * (0.5 if before_exam else 1)
                + 0.4
            )

    def watch_new_videos(self) -> None:
        n_released = sum(video.week <= (self.now - START).days // 7 + 1 for video in VIDEOS)
        if (
            self.persona_name == "topic picker"
            and self.watched_indices
            and self.draw_bernoulli(0.5)
        ):
            self.video_index = self.rng.choice(
                [index for index in range(n_released) if ".1 " in VIDEOS[index].name]
            )
        elif self.video_index and self.draw_bernoulli(0.35):  # resume from the previous video
            self.watch_video(self.video_index - 1, is_complete=False)
        while self.video_index < n_released:
            self.watch_video(self.video_index)
            self.rewatch_if_unclear(self.video_index)
            self.use_tools()
            self.video_index = min(
                self.video_index + 1 + self.draw_bernoulli(self.persona.skip_probability),
                len(VIDEOS),
            )
            ends_unit = self.video_index == len(VIDEOS) or ".1 " in VIDEOS[self.video_index].name
            if not self.draw_bernoulli(
                self.persona.continue_probability * (0.55 if ends_unit else 1)
            ):
                return

    def rewatch_if_unclear(self, index: int) -> None:
        if not self.draw_bernoulli(
            self.persona.rewatch_probability * (2.5 if index in PREREQUISITES else 0.7)
        ):
            return
        self.review_indices.append(index)
        if index in PREREQUISITES and self.draw_bernoulli(0.7):
            self.watch_video(PREREQUISITES[index], is_complete=False)
        elif "Lab" in VIDEOS[index].name:
            self.watch_video(index - self.rng.randint(1, 4), is_complete=False)
        if self.draw_bernoulli(0.7):
            self.watch_video(index, is_complete=False)

    def use_tools(self) -> None:
        is_early = self.video_index < 12
        for page, probability, dropout_factor in (
            *((driver, 0.035 if is_early else 0.0, 0.2) for driver in POSITIVE_DRIVERS),
            (NEGATIVE_DRIVER, 0.03 if is_early else 0.003, 4),
            (DECOY, 0.06 if self.persona_name == "steady" else 0.01, 1),
        ):
            if self.draw_bernoulli(probability):
                self.record_action(page, 60, unit="Course tools")
                self.dropout_probability *= dropout_factor

    def review_videos(self) -> None:
        for index in sorted(
            self.rng.sample(
                self.review_indices, min(len(self.review_indices), self.rng.randint(1, 5))
            )
        ):
            self.watch_video(index, is_complete=False)


def simulate_learners(seed: int) -> tuple[list[Row], list[Row]]:
    """Return the events and each learner's labels. `completed` means 80% of videos watched."""
    rng = Random(seed)
    events: list[Row] = []
    labels: list[Row] = []
    for number in range(1, LEARNER_COUNT + 1):
        learner = Learner(rng, f"learner-{number:04}", events)
        learner.simulate_sessions()
        completed = len(learner.watched_indices) >= 0.8 * len(VIDEOS)
        paid = rng.random() < (0.5 if learner.persona_name in ("steady", "struggler") else 0.12)
        labels.append(
            {
                "user": learner.name,
                "persona": learner.persona_name,
                "completed": int(completed),
                "paid": int(paid),
            }
        )
    return events, labels
