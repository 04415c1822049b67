"""The query service's settings."""

import json
from collections.abc import Mapping
from hashlib import blake2b
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints, field_validator
from pydantic_settings import NoDecode

from stream_rec.contracts.events import Name
from stream_rec.contracts.list_options import Fraction, Scenario, UserStrategyName

ApiKeys = Annotated[list[SecretStr], NoDecode]
VariantName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,32}$")]


class Variant(BaseModel):
    """One arm of an A/B test: a way to make lists, and its share of the users."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    share: float = Field(1.0, gt=0, le=1e6, description="Relative to the other variants' shares.")
    scenario: Name | None = Field(None, description="A stored scenario. The other fields go on top of it.")
    strategy: UserStrategyName = "ranking"
    diversity: Fraction = 0.0
    novelty: Fraction = 0.0
    exploration: Fraction | None = Field(None, description="In place of the setting of that name.")


class ServingSettings(BaseModel):
    host: str = Field("127.0.0.1", description="Address to listen on. Any but loopback needs API keys.")
    port: int = Field(8000, ge=0, le=65535, description="Port of the query service.")
    read_keys: ApiKeys = Field([], description="API keys that may read lists, predictions and the status.")
    admin_keys: ApiKeys = Field([], description="API keys that may also write, and see users' data.")
    variants: dict[VariantName, Variant] = Field(
        {}, max_length=32, description="The arms of an A/B test, by name. Users are split by a stable hash."
    )
    test_name: VariantName | None = Field(None, description="Names the A/B test. A new name starts its counts afresh.")
    exploration: Fraction = Field(0.02, description="Share of the places in ranked lists that go to new items.")
    page_note: str = Field("", max_length=300, description="A line at the top of the page at `/`.")

    def test_id(self, scenarios: Mapping[str, Scenario]) -> str:
        """Changing the variants, their scenarios or the name starts a new test. Changing only the shares does not."""
        arms = {name: arm.model_dump(exclude={"share"}, exclude_defaults=True) for name, arm in self.variants.items()}
        for arm in arms.values():
            if scenario := scenarios.get(arm.get("scenario", "")):
                arm["scenario"] = scenario.as_given()
        digest = blake2b(json.dumps(arms, sort_keys=True).encode(), digest_size=4).hexdigest()
        return "-".join(filter(None, (self.test_name, digest if arms else "none")))

    @field_validator("read_keys", "admin_keys", mode="before")
    @classmethod
    def _split_keys(cls, keys: Any) -> Any:
        if not isinstance(keys, str):
            return keys
        return [key for part in keys.strip("[]").split(",") if (key := part.strip(' "'))]

    @field_validator("read_keys", "admin_keys")
    @classmethod
    def _refuse_blank_keys(cls, keys: list[SecretStr]) -> list[SecretStr]:
        if not all(key.get_secret_value().strip() for key in keys):
            raise ValueError("a key cannot be blank")
        return keys
