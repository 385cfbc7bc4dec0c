"""The source section of a profile: languages, size, complexity and parallel models."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import lizard
import webencodings

from tricore_instrumentation.profile.stored import MEASURED, UNAVAILABLE

#: Each language's file suffixes. lizard chooses its parser by the first.
_ENDINGS = {
    "Python": ".py",
    "C": ".c .h",
    "C++": ".cpp .cc .cxx .hpp .hh .hxx .C",
    "CUDA": ".cu .cuh",
    "Fortran": ".f90 .f95 .f03 .f08 .f .for .f77 .ftn",
}
_LANGUAGES = {ending: language for language, endings in _ENDINGS.items() for ending in endings.split()}
#: Comments and strings are removed before the search for parallel models. Fortran's `!$` directives are kept.
_PROSE = {
    "Python": r'''(?s:""".*?"""|\'\'\'.*?\'\'\')|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*''',
    "Fortran": r""""[^"\n]*"|'[^'\n]*'|!(?!\$).*""",
}
_C_PROSE, _FIXED_FORM_COMMENT = r'(?s:/\*.*?\*/)|//.*|"(?:\\.|[^"\\\n])*"', r"(?m)^[cC*]"
_IMPORT = r"^\s*(?:from|import)\s.*\b"
_MODELS = {
    "MPI": rf"{_IMPORT}mpi4py\b|\bMPI_[A-Z]\w+\s*\(|<mpi\.h>|^\s*(?i:use\s+mpi(_f08)?\b|call\s+mpi_)",
    "OpenMP": r"^\s*#\s*pragma\s+omp\b|^\s*(?i:!\$omp)\b",
    "OpenACC": r"^\s*#\s*pragma\s+acc\b|^\s*(?i:!\$acc)\b",
    "CUDA": rf"{_IMPORT}(cupy|pycuda|cuda)\b|\b__global__\b|<<<|\bcuda[A-Z]\w+\s*\(|^\s*(?i:use\s+cudafor)\b",
    "HIP": r"\bhip[A-Z]\w+\s*\(",
    "OpenCL": rf"{_IMPORT}pyopencl\b|\bclEnqueue\w+",
    "SYCL": r"\bsycl::",
    "Kokkos": r"\bKokkos::",
    "RAJA": r"\bRAJA::",
    "OpenSHMEM": r"\bshmem_\w+\s*\(",
    "coarrays": r"^\s*(?i:sync\s+(all|images))\b|\b(?i:this_image)\s*\(",
    "threads": rf"{_IMPORT}(threading|ThreadPoolExecutor)\b|\bpthread_create\b|\bstd::j?thread\b|\btbb::",
    "multiprocessing": rf"{_IMPORT}(multiprocessing|ProcessPoolExecutor)\b",
    "Numba": r"\bprange\s*\(|@.*jit\(.*\bparallel\s*=\s*True",
    "tricore": rf"{_IMPORT}tricore\b",
}
_MOST_COMPLEX = 10


def _language(file: Path) -> str | None:
    return _LANGUAGES.get(file.suffix) or _LANGUAGES.get(file.suffix.lower())


def _files(place: Path) -> Iterator[Path]:
    """All files at a path, except in hidden folders and Python environments, which hold other people's code."""
    if place.is_file():
        yield place
    for folder, folders, names in os.walk(place):
        folders[:] = [sub for sub in folders if sub[0] != "." and not Path(folder, sub, "pyvenv.cfg").exists()]
        yield from (Path(folder, name) for name in names if Path(folder, name).is_file())


def _text(file: Path) -> str:
    text = re.sub(r"\r\n?", "\n", webencodings.decode(file.read_bytes(), "utf-8")[0])
    return re.sub(_FIXED_FORM_COMMENT, "!", text) if file.suffix.lower() in (".f", ".for", ".f77", ".ftn") else text


def describe(places: Sequence[Path], method: str) -> dict[str, Any]:
    """Describe the source in some files and folders. Only lines with code on them are counted."""
    found = {file.resolve() for place in places for file in _files(place)}
    files = sorted(file for file in found if _language(file) and os.access(file, os.R_OK))
    languages, models, functions = defaultdict[str, Counter[str]](Counter), set[str](), []
    for file in files:
        language, text = str(_language(file)), _text(file)
        read = lizard.analyze_file.analyze_source_code(_ENDINGS[language.replace("CUDA", "C++")].split()[0], text)
        languages[language].update(files=1, lines=read.nloc, functions=len(read.function_list))
        code = re.sub(_PROSE.get(language, _C_PROSE), "", text)
        models |= {model for model, pattern in _MODELS.items() if re.search(pattern, code, re.M)}
        name = str(file.relative_to(os.path.commonpath([files[0].parent, files[-1].parent])))
        functions += [
            {"function": f.name, "file": name, "line": f.start_line, "complexity": f.cyclomatic_complexity}
            for f in read.function_list
        ]
    scores = [function["complexity"] for function in functions]
    complexity = {"total": sum(scores), "mean": sum(scores) / len(scores), "most": max(scores)} if scores else None
    totals = sum(languages.values(), Counter[str]())
    return {
        "status": MEASURED if files else UNAVAILABLE,
        "method": f"lizard, on {method}" if files else f"no source was found in {method}; name it with --source",
        **{key: totals[key] if files else None for key in ("files", "lines", "functions")},
        "complexity": complexity,
        "languages": {language: dict(counts) for language, counts in languages.items()},
        "parallel_models": [model for model in _MODELS if model in models],
        "most_complex": sorted(functions, key=lambda function: -function["complexity"])[:_MOST_COMPLEX],
    }
