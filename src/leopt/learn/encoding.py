"""Any table as numbers, for the models that leopt chooses itself."""

from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leopt.learn.features import Features, is_numeric

MOST_CATEGORIES = 500  # of one column; the rarest share a coefficient


def table_encoder(table: pd.DataFrame, sparse: bool = False) -> Any:
    """An unfitted transformer: numbers filled in and scaled, categories one-hot, and the rest dropped."""
    known = Features(table).categories
    numbers = [i for i, dtype in enumerate(table.dtypes) if is_numeric(dtype)]
    categories = [i for i, name in enumerate(table.columns) if name in known]
    return make_column_transformer(
        (make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), numbers),
        (
            OneHotEncoder(handle_unknown="ignore", max_categories=MOST_CATEGORIES, sparse_output=sparse),
            categories,
        ),
    )
