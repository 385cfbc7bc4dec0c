"""A job from start to end: plan it, shoot what is not yet done, write the files and report."""

from functools import partial
from pathlib import Path

import tricore as tc
from tricore.cli import Report, checkpointing, inform
from tricore.io import once
from tricore_apps.wave.job.settings import Job
from tricore_apps.wave.model.load import load_model
from tricore_apps.wave.model.memory import check_memory
from tricore_apps.wave.output import files as outputs
from tricore_apps.wave.output.progress import keeping
from tricore_apps.wave.output.snapshots import plan_films
from tricore_apps.wave.output.summary import describe
from tricore_apps.wave.shooting import default_groups, shoot
from tricore_apps.wave.survey.plan import plan_survey
from tricore_apps.wave.survey.wavelet import Signature


def run(job: Job, job_file: Path | None, restart: bool, resume: bool = False) -> Report:
    if restart and resume:
        raise tc.TricoreError("Give --restart or --resume, not both.")
    ranks = tc.Groups(tc.Groups(1).ranks)
    model = load_model(job, ranks)
    survey = plan_survey(job, model)
    inputs = [path for path in (job_file, job.sources, job.receivers, job.streamer) if isinstance(path, Path)]
    inputs += [path for file in model.files.values() for path in file.array.files]
    inputs += survey.wavelet.files if isinstance(survey.wavelet, Signature) else ()
    files = outputs.files(job)
    once(lambda: outputs.check_paths(job, inputs))
    checkpoint = checkpointing(job.checkpoint, job.checkpoint_every, resume, [*inputs, *files])
    if restart:  # The file of an unfinished run is then let in, to be discarded.
        checkpoint.resume = True
    outputs.check_formats(job, survey)
    films = plan_films(job, survey)

    with keeping(survey, checkpoint, files, restart) as (store, checkpoint_of):
        done = once(partial(store.done, films)) if store else {}
        pending = [shot for shot in range(survey.shots) if shot not in done]
        if store:
            once(partial(outputs.check_room, job, store, len(pending), films))
        if done:
            inform(f"resuming, with {len(done):,} of the {survey.shots:,} shots done.")
        count = min(job.groups or default_groups(survey, len(pending), ranks.count), len(pending))
        window = survey.geometry.window(survey.shots // 2, model.medium)
        shape = [part.stop - part.start + 2 * survey.numerics.layer for part in window]
        check_memory(model.medium, shape, job.dtype, count)
        work = shoot(survey, pending, films, store, checkpoint_of, tc.Groups(max(1, count)))
        if store:
            outputs.write(job, store, films, ranks)
    return describe(survey, work, done, files)
