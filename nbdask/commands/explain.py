"""explain: classify command-line input in this process, and show each feature's contribution."""

from collections.abc import Sequence
from dataclasses import replace

from nbdask.config.options import Options
from nbdask.inference.explanations import explain_documents
from nbdask.inference.loading import open_model
from nbdask.inference.predictor import Predictor
from nbdask.pipeline.context import open_job
from nbdask.results import Explanations


def explain(url: str, arguments: Sequence[str]) -> Explanations:
    """Explain the predictions of the model at `url` for `arguments`.

    Single words and column=value pairs together form one document. If a text model gets an
    argument of several words, each argument is a document.
    """
    with open_job("explain", Options()) as job:
        model = open_model(url).model
        is_text_model = model.spec.reading.is_single_text or model.spec.reading.word_ids
        if is_text_model and any(len(argument.split()) > 1 for argument in arguments):
            documents = [[argument] for argument in arguments]
        else:
            documents = [list(arguments)]
        return replace(explain_documents(Predictor.load(model), documents), seconds=job.seconds)
