"""cleanlab's side of `benchmarks.suspects`, run in cleanlab's environment. Prints its picks and CPU seconds."""

import json
import sys
import time


def no_network(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        raise OSError("The benchmark uses no network")


sys.addaudithook(no_network)

import numpy as np  # noqa: E402
from cleanlab.filter import find_label_issues  # noqa: E402
from cleanlab.rank import get_label_quality_scores  # noqa: E402

job, results = np.load(sys.argv[1]), []
for labels in job["labels"]:
    picks, seconds = [], []
    for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
        began = time.process_time()
        flagged = find_label_issues(labels, job["probs"], return_indices_ranked_by=method, n_jobs=1)
        seconds.append(time.process_time() - began)
        # Where it flags too few labels, its scores for the others fill the list.
        others = np.argsort(get_label_quality_scores(labels, job["probs"], method=method), kind="stable")
        picks.append([*flagged.tolist(), *others[~np.isin(others, flagged)].tolist()])
    results.append((picks, seconds[0]))
print(json.dumps(results))
