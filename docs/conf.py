"""Sphinx configuration. The source directory is the repository, so links work as on GitHub."""

import inspect
import re
import shutil

import ivts_gpu as iv

project, release = "ivts_gpu", iv.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "literal"  # docstrings use Markdown's single backticks
smartquotes = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False


def format_api_reference():
    """Yield the autodoc directive of each public name."""
    for module in (iv, iv.plots):
        for name in sorted(module.__all__, key=str.lower):
            if inspect.isclass(getattr(module, name)):
                options = "   :members:\n   :inherited-members: Module, tuple"
                yield f".. autoclass:: {module.__name__}.{name}\n{options}"
            else:
                yield f".. autofunction:: {module.__name__}.{name}"


def extend_source(app, document, source):
    """Append the directives that GitHub would not render: the navigation and the API reference."""
    if document == root_doc:  # in the order of the README's table, then any other page
        pages = re.findall(r"^\| \[.*?\]\((docs/[\w-]+)\.md\)", source[0], re.MULTILINE)
        pages = dict.fromkeys([*pages, *sorted(app.env.found_docs - {root_doc}, reverse=True)])
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])
    elif document == "docs/api":
        source[0] += "\n\n".join(["", "```{eval-rst}", *format_api_reference(), "```"])


def escape_bars(app, kind, name, value, options, lines):
    """Keep |a − b| outside code from being parsed as a reStructuredText substitution."""
    lines[:] = [re.sub(r"(`[^`]*`|>>>.*)|\|", lambda m: m[1] or r"\|", line) for line in lines]


def skip_sklearn_member(app, kind, name, value, is_skipped, options):
    """Omit the methods that estimators inherit from scikit-learn."""
    return True if str(getattr(value, "__module__", "")).startswith("sklearn") else None


def write_index(app, error):
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", extend_source)
    app.connect("autodoc-process-docstring", escape_bars)
    app.connect("autodoc-skip-member", skip_sklearn_member)
    app.connect("build-finished", write_index)
