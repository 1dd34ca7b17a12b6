"""Compile each Cython source once for every instruction set that the platform may have.

docs/platforms.md lists the environment variables that are read here.
"""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
INSTRUCTION_SETS = {
    "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
    "avx2": AVX2,
    "baseline": [],
}
GNU_FLAGS = [
    "-O3",
    "-g0",
    "-fno-math-errno",
    "-fno-wrapv",
    "-ffp-contract=fast",
    "--param=max-completely-peeled-insns=8000",  # or gcc leaves register blocks in memory
    "-Wno-psabi",
    "-Wno-unknown-warning-option",
    "-Wno-unused-function",
    "-Wno-uninitialized",
    "-Wno-maybe-uninitialized",
]
QUICK = "-O1"  # for test builds that would take four times as long to compile
# GCC spills vectors as if Windows aligned the stack for them, which it does not.
MINGW_FLAGS = ["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"]
DIRECTIVES = (
    "language_level=3,cdivision=True,cpow=True,binding=False,auto_pickle=False,"
    "embedsignature=True,embedsignature.format=clinic,autotestdict=False"  # for stubtest
)
# Register blocks rely on inlining, which Cython only hints at. INLINE, in simd.h, forces it.
OUR_INLINES = re.compile(rb"static CYTHON_INLINE(?= [^(\n]*__pyx_f_\w*fastgmm)")
OPENMP_PROBE = "#include <omp.h>\nint main(void) { omp_pause_resource_all(omp_pause_hard); }\n"
SOURCES = sorted(path.as_posix() for path in Path("cython").glob("[!.]*"))
PLATFORM = sysconfig.get_platform()
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def extension(name: str, source: str, flags: list[str], *macros: str) -> Extension:
    defined = [(macro, "1") for macro in (*macros, os.environ.get("FASTGMM_DEFINE")) if macro]
    defined.append(("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"))
    return Extension(
        f"fastgmm._native.{name}",
        [f"cython/{source}.pyx"],
        depends=[*SOURCES, "setup.py"],
        include_dirs=["cython", numpy.get_include()],
        extra_compile_args=list(flags),
        define_macros=defined + [("Py_LIMITED_API", "0x030B0000")] * STABLE_ABI,
        py_limited_api=STABLE_ABI,
    )


def extensions() -> list[Extension]:
    names = list(INSTRUCTION_SETS) if PLATFORM.endswith(("x86_64", "amd64")) else ["baseline"]
    modules = [extension("runtime", "runtime", [])]
    for name in (os.environ.get("FASTGMM_VARIANTS") or ",".join(names)).split(","):
        if name not in names:
            sys.exit(f"FASTGMM_VARIANTS names {name!r}, but {PLATFORM} has {', '.join(names)}.")
        flags = INSTRUCTION_SETS[name]
        modules += [
            extension(f"kernel_{name}_float64", "kernel64", flags),
            extension(f"kernel_{name}_float32", "kernel", flags, "FASTGMM_SINGLE"),
        ]
    return modules


class BuildVariants(build_ext):
    """Translates a source separately for each module that is made from it."""

    def build_extensions(self) -> None:
        Path(self.build_temp).mkdir(parents=True, exist_ok=True)
        openmp = self.uses_openmp()
        if self.compiler.compiler_type == "msvc":
            # MSVC has no vector extensions, so only the one-lane baseline is worth building.
            self.extensions[:] = [e for e in self.extensions if not e.extra_compile_args]
            compiling, linking = ["/O2"] + ["/openmp"] * openmp, []
        else:
            linking = ["-fopenmp"] * openmp
            if os.environ.get("FASTGMM_CHECKED") == "1":
                linking += ["-fsanitize=address", "-g1", QUICK]
            elif os.environ.get("FASTGMM_DEFINE") == "FASTGMM_WIDEST":
                linking += [QUICK]
            compiling = GNU_FLAGS + linking
        if self.compiler.compiler_type == "mingw32":
            compiling += MINGW_FLAGS
            linking.append("-static")  # Windows has none of GCC's libraries
        for module in self.extensions:
            module.extra_compile_args += compiling
            module.extra_link_args += linking
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def uses_openmp(self) -> bool:
        """Without OpenMP, the kernel runs on Python's threads."""
        if os.environ.get("FASTGMM_OPENMP"):
            return os.environ["FASTGMM_OPENMP"] != "0"
        if "macosx" in PLATFORM:  # a second libomp beside scikit-learn's would crash
            return False
        if self.compiler.compiler_type == "msvc":
            return True
        probe = Path(self.build_temp, "openmp.c")
        probe.write_text(OPENMP_PROBE)
        options = {"output_dir": self.build_temp, "extra_postargs": ["-fopenmp"]}
        try:
            objects = self.compiler.compile([str(probe)], **options)
            self.compiler.link_executable(objects, "openmp", **options)
        except CCompilerError:
            self.warn("the compiler has no OpenMP 5, so the kernel will use Python's threads")
            return False
        return True

    def get_libraries(self, module: Extension) -> list[str]:
        if self.compiler.compiler_type == "mingw32" and STABLE_ABI:
            return ["python3"]  # setuptools would name one version's DLL
        return super().get_libraries(module)

    def build_extension(self, module: Extension) -> None:
        target = Path(self.build_temp, f"{module.name}.c")
        # setuptools looks only at dates, and would keep a module built with other options.
        record = target.with_suffix(".options")
        options = repr([os.environ.get("CC"), module.extra_compile_args, module.define_macros])
        if not record.exists() or record.read_text() != options:
            Path(self.get_ext_fullpath(module.name)).unlink(missing_ok=True)
            record.write_text(options)
        if not target.exists() or any(
            os.path.getmtime(path) > target.stat().st_mtime for path in module.depends
        ):
            # -P: the folder cython/ must not be taken for the package.
            command = [sys.executable, "-P", "-m", "cython", "-X", DIRECTIVES]
            naming = ["--module-name", module.name, "-o", str(target)]
            subprocess.run([*command, *naming, *module.sources], check=True)
            target.write_bytes(OUR_INLINES.sub(b"INLINE", target.read_bytes()))
        sources, module.sources = module.sources, [str(target)]
        super().build_extension(module)
        module.sources = sources


setup(
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildVariants},
    options={
        "bdist_wheel": {"py_limited_api": STABLE_ABI and "cp311"},
        "build_ext": {"compiler": os.environ.get("FASTGMM_COMPILER")},
    },
)
