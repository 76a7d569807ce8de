"""Pickles of fitted models. `python tests/pickled_models.py FILE` writes them with their results.

Never rewrite a file of an earlier release: it stands for users' files.
"""

import gzip
import pickle
import sys
import warnings

import numpy as np
import scipy.sparse as sp
from saved_models import MODELS, inputs_for
from sklearn.base import clone

import fastmanifold as fm

FORMS = {
    "narrow": np.asarray,
    "wide": lambda X: np.pad(X, ((0, 0), (16, 0))),
    "sparse": sp.csr_array,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", fm.FastManifoldWarning)
    entries = {}
    for name, model in MODELS.items():
        has_index = name in ("isomap", "lle", "diffusion")
        for form in (
            FORMS if has_index else [] if name in ("autoencoder", "pipeline") else ["narrow"]
        ):
            X, new = inputs_for(name, 150 if form == "wide" else 40, FORMS[form])
            fitted = clone(model).fit(X)
            entries[f"{name} {form}"] = fitted, new, fitted.transform(new)
    with gzip.open(sys.argv[1], "wb") as file:
        pickle.dump(entries, file)
