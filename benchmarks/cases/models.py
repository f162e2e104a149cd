"""`evaluate` against a hand-written joblib loop, and bagging against other ensembles."""

import functools
from functools import partial

import numpy as np
from sklearn import clone, config_context, datasets, ensemble
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import fastboot as fb
from benchmarks.cases.case import Case, Competitor, Workload
from benchmarks.competitors.runners import (
    fit_intelex_forest,
    prepend_steps,
    run_intelex_loop,
    run_joblib_loop,
)
from benchmarks.estimator_suite import ESTIMATOR_SUITE, make_data

#: The estimators of the cases that scikit-learn-intelex implements.
_INTELEX_CLASSES = (
    KNeighborsClassifier,
    LinearRegression,
    LogisticRegression,
    Ridge,
    SVC,
    ensemble.ExtraTreesClassifier,
    ensemble.RandomForestClassifier,
)
#: These competitors either use all cores or are meant to use one.
_make_competitor = partial(Competitor, is_parallelizable=False)
_make_intelex_competitor = partial(_make_competitor, environment="scikit-learn-intelex")


def load_dataset(name, model):
    """Return a bundled data set, or a synthetic one for a `name` like "500x30" or "500x30x5".

    The integers are the counts of rows, features and, optionally, classes.
    """
    if not name[0].isdigit():
        return getattr(datasets, f"load_{name.replace(' ', '_')}")(return_X_y=True)
    row_count, feature_count, *class_count = map(int, name.split("x"))
    if not is_classifier(model):
        return datasets.make_regression(row_count, feature_count, noise=20, random_state=0)
    return datasets.make_classification(
        row_count,
        feature_count,
        n_informative=min(feature_count, 10),
        n_redundant=2 * (feature_count > 11),
        n_classes=max([2, *class_count]),
        random_state=0,
    )


def make_evaluate_runner(model, X, y, **options):
    """Return a runner that calls `evaluate`, by default without the interval that loops lack."""
    options = {"performance": False, "random_state": 0} | options
    return lambda resample_count: fb.evaluate(model, X, y, n_resamples=resample_count, **options)


def make_loop_competitors(estimator, X, y, step_factories=()):
    """Return loops on scikit-learn and, if it implements `estimator`, on scikit-learn-intelex."""
    model = prepend_steps(step_factories, estimator)
    competitors = [_make_competitor("joblib loop", partial(run_joblib_loop, model, X, y))]
    if (estimator_class := type(estimator)) in _INTELEX_CLASSES:
        # Its environment has an older scikit-learn, so only non-default parameters are sent.
        params = dict(estimator.get_params().items() - estimator_class().get_params().items())
        class_path = f"{estimator_class.__module__.split('.')[1]}:{estimator_class.__name__}"
        run_loop = partial(run_intelex_loop, step_factories, class_path, params, X, y)
        competitors.append(_make_intelex_competitor("joblib loop on intelex", run_loop))
    return competitors


def make_evaluate_workload(model, dataset_name, n_jobs=None):
    X, y = load_dataset(dataset_name, model)
    run_fastboot = make_evaluate_runner(model, X, y, n_jobs=n_jobs)
    return Workload(run_fastboot, partial(make_loop_competitors, model, X, y))


def make_estimator_suite_workload(name):
    """Compare the general driver with a loop that avoids leakage, each on one core."""
    case = ESTIMATOR_SUITE[name]
    configure_routing = partial(config_context, enable_metadata_routing=case.needs_routing)
    with configure_routing():
        model = case.make_estimator()
    X, y = make_data(is_classifier(model), is_discrete=False, signal=1)

    def run_fastboot(resample_count):
        with configure_routing(), threadpool_limits(1):
            return make_evaluate_runner(model, X, y, compiled=False)(resample_count)

    def run_loop(resample_count):
        with configure_routing(), threadpool_limits(1):
            for rows in np.random.default_rng(0).integers(len(y), size=(resample_count, len(y))):
                oob_mask = np.bincount(rows, minlength=len(y)) == 0
                rows = np.unique(rows) if case.has_inner_split else rows
                clone(model).fit(X.iloc[rows], y[rows]).score(X[oob_mask], y[oob_mask])

    return Workload(run_fastboot, lambda: [_make_competitor("serial loop", run_loop)])


def make_overhead_workload():
    """Compare `evaluate` with only the estimator's work, on precomputed resamples."""

    def make_competitors():
        resamples = fb.Resamples(len(y), 300, random_state=0)
        splits = [
            (X[rows], y[rows], X[oob_mask])
            for rows, oob_mask in zip(resamples.indices(), resamples.oob(), strict=True)
        ]

        def fit_and_predict(resample_count):
            for seed, (X_train, y_train, X_test) in enumerate(splits[:resample_count]):
                SVC(random_state=seed).fit(X_train, y_train).predict(X_test)

        return [_make_competitor("only fit and predict", fit_and_predict)]

    X, y = load_dataset("280x20", SVC())
    return Workload(make_evaluate_runner(SVC(), X, y), make_competitors)


def make_options_workload(model, dataset_name, options, reference_options):
    """Compare `evaluate` with `options` against `evaluate` with `reference_options`."""
    X, y = load_dataset(dataset_name, model)
    name = ", ".join(f"{key}={value}" for key, value in reference_options.items())
    competitor = _make_competitor(name, make_evaluate_runner(model, X, y, **reference_options))
    return Workload(make_evaluate_runner(model, X, y, **options), lambda: [competitor])


def make_bagging_fit_workload(dataset_name, max_features=None, competitor_name="sklearn Bagging"):
    def run_fastboot(tree_count):
        return fb.BaggingClassifier(tree, tree_count, random_state=0).fit(X, y)

    def fit_bagging(tree_count):
        return ensemble.BaggingClassifier(tree, tree_count, n_jobs=-1).fit(X, y)

    def fit_forest(tree_count):
        forest = ensemble.RandomForestClassifier(tree_count, max_features=max_features, n_jobs=-1)
        return forest.fit(X, y)

    tree = DecisionTreeClassifier(max_features=max_features)
    X, y = load_dataset(dataset_name, tree)
    competitors = [
        _make_competitor("sklearn Bagging", fit_bagging),
        _make_competitor("sklearn forest", fit_forest),
        _make_intelex_competitor(
            "scikit-learn-intelex", partial(fit_intelex_forest, X, y, max_features)
        ),
    ]
    return Workload(
        run_fastboot, lambda: [each for each in competitors if each.name == competitor_name]
    )


def make_bagging_predict_workload(dataset_name):
    """Time `predict`. The first call with each tree count also fits, and so is the warm-up."""

    @functools.cache
    def fit_ensemble(ensemble_class, tree_count):
        return ensemble_class(n_estimators=tree_count, n_jobs=-1, random_state=0).fit(X, y)

    def predict_labels(ensemble_class, n_jobs, tree_count):
        model = fit_ensemble(ensemble_class, tree_count)
        model.n_jobs = n_jobs
        return model.predict(X)

    X, y = load_dataset(dataset_name, DecisionTreeClassifier())
    competitors = [
        _make_competitor(
            f"sklearn Bagging, n_jobs={n_jobs}",
            partial(predict_labels, ensemble.BaggingClassifier, n_jobs),
        )
        for n_jobs in (1, -1)
    ]
    return Workload(partial(predict_labels, fb.BaggingClassifier, None), lambda: competitors)


def generate_evaluate_cases():
    tree, forest = DecisionTreeClassifier(), ensemble.RandomForestClassifier()
    linear_models = {
        "least squares": LinearRegression(),
        "ridge": Ridge(),
        "logistic": LogisticRegression(),
    }
    for name, model, dataset_name, resample_count, target_ratio in [
        ("tree", tree, "iris", 2000, 50),
        ("tree", tree, "breast cancer", 200, 20),
        ("tree", DecisionTreeRegressor(), "diabetes", 200, 20),
        ("tree", tree, "20000x20", 200, 20),
        ("tree", tree, "digits", 200, 8),
        ("tree", tree, "500x2000", 200, 8),
        ("tree on sqrt features", DecisionTreeClassifier(max_features="sqrt"), "500x2000", 200, 8),
        ("forest", forest, "iris", 200, 50),
        ("forest", forest, "5000x20", 200, 6),
        *(
            (name, model, dataset_name, 200, 10)
            for name, model in linear_models.items()
            for dataset_name in ("500x30", "20000x20")
        ),
    ]:
        factory = partial(make_evaluate_workload, model, dataset_name)
        yield Case(f"evaluate: {name}, {dataset_name}", resample_count, target_ratio, factory)


def generate_driver_cases():
    make_case = partial(Case, can_extrapolate=False)
    for name, model in [("k-NN", KNeighborsClassifier()), ("SVC", SVC())]:
        factory = partial(make_evaluate_workload, model, "iris", n_jobs=2)
        yield make_case(f"evaluate: {name}, iris", 1000, 1, factory)
    yield make_case("evaluate: driver overhead, 2 ms fits", 300, 1 / 1.05, make_overhead_workload)
    factory = partial(make_options_workload, SVC(), "1900x20", {"n_jobs": 2}, {"n_jobs": 1})
    yield make_case("evaluate: second core, 20 ms fits", 200, 1.8, factory)
    for name in ESTIMATOR_SUITE:
        factory = partial(make_estimator_suite_workload, name)
        yield make_case(f"estimator suite: {name}", 200, 1, factory)


def generate_bagging_cases():
    for dataset_name, tree_count in [("breast cancer", 100), ("20000x20", 100), ("200000x20", 10)]:
        factory = partial(make_bagging_fit_workload, dataset_name)
        yield Case(f"bagging: fit, {dataset_name}", tree_count, 20, factory)
        factory = partial(make_bagging_predict_workload, dataset_name)
        label = f"bagging: predict, {dataset_name}"
        yield Case(label, tree_count, 3, factory, can_extrapolate=False)
        factory = partial(make_bagging_fit_workload, dataset_name, "sqrt", "sklearn forest")
        yield Case(f"bagging: fit on sqrt features, {dataset_name}", tree_count, 6, factory)
    for max_features, target_ratio in [("sqrt", 1), (None, 2)]:
        label = f"bagging: fit on {max_features or 'all'} features, 20000x20 (intelex)"
        factory = partial(
            make_bagging_fit_workload, "20000x20", max_features, "scikit-learn-intelex"
        )
        yield Case(label, 100, target_ratio, factory, can_extrapolate=False)


def generate_cases():
    yield from generate_evaluate_cases()
    yield from generate_driver_cases()
    yield from generate_bagging_cases()
