"""The learner's settings. This module imports no numerical library."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

DIMENSIONS = ("factors", "ranking_factors", "step")
"""Settings that fix what a stored row means. A stored model cannot change them."""


class ModelSettings(BaseModel):
    """Rates and variances are in units of the ratings' own spread, so they suit any scale."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    factors: int = Field(16, ge=0, le=512, description="Factors for predicting ratings. 0 leaves biases only.")
    ranking_factors: int = Field(32, ge=0, le=512, description="Factors for ranking. 0 switches them off.")
    step: Literal["kalman", "sgd"] = Field("kalman", description="A step size for each parameter, or Koren's update.")
    history_length: int = Field(10_000, ge=16, le=1_000_000, description="How many of a user's last items are kept.")

    bias_variance: float = Field(0.3, gt=0, le=10, description="Kalman step: starting variance of an item's bias.")
    factor_variance: float = Field(0.05, gt=0, le=10, description="Kalman step: starting variance of an item factor.")
    bias_rate: float = Field(0.005, ge=0, le=1, description="SGD step: learning rate of the biases.")
    factor_rate: float = Field(0.005, ge=0, le=1, description="SGD step: learning rate of the factors.")
    bias_penalty: float = Field(0.02, ge=0, le=1, description="SGD step: penalty on the biases.")
    factor_penalty: float = Field(0.02, ge=0, le=1, description="SGD step: penalty on the factors.")
    ranking_rate: float = Field(0.7, gt=0, le=10, description="Adagrad rate of the ranking factors.")

    implicit_term: bool = Field(True, description="Let the items that a user has met move predicted ratings.")
    contrast: bool = Field(True, description="Kalman step: learn how far each user sets good items apart from bad.")
    corrector: bool = Field(True, description="Kalman step: correct predicted ratings with a small network.")
    transitions: bool = Field(True, description="Raise the items that tend to follow a user's last ones.")
    train_reranker: bool = Field(True, description="Learn how to order a list's candidates. If not, the weights stay.")
    catalogued_only: bool = Field(False, description="List only items that the catalogue has described.")
