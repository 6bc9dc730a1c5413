"""All settings in one class. Precedence: flags, NEXTCLICK_* variables, nextclick.toml, defaults."""

import tomllib
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    TomlConfigSettingsSource,
)

from inference.settings import ModelSettings, RankingSettings
from nextclick.log_format import LogSettings
from nextclick.setting_groups import ArchiveSettings, ServeSettings
from offline_training.settings import TrainingSettings
from streams.catalog.settings import CatalogSettings
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError
from streams.settings import BehaviourSettings, ListenSettings, TransportSettings

SETTINGS_FILE = "nextclick.toml"


class Settings(
    TransportSettings,
    ListenSettings,
    ServeSettings,
    ModelSettings,
    ClickSettings,
    CatalogSettings,
    BehaviourSettings,
    RankingSettings,
    TrainingSettings,
    ArchiveSettings,
    LogSettings,
    BaseSettings,
):
    model_config = SettingsConfigDict(
        env_prefix="NEXTCLICK_",
        env_ignore_empty=True,
        enable_decoding=False,
        toml_file=SETTINGS_FILE,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls)


def load_settings(flags: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**flags)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NextclickError(f"{SETTINGS_FILE}: {error}") from None
    except ValidationError as invalid:
        # Leave out the value, which pydantic would quote: it may hold a password.
        first = invalid.errors()[0]
        if first["type"] == "extra_forbidden":
            raise NextclickError(f"{SETTINGS_FILE}: there is no setting {first['loc'][0]}") from None
        name = f"setting {first['loc'][0]}" if first["loc"] else "settings"
        raise NextclickError(f"{name}: {first['msg'].removeprefix('Value error, ')}") from None
