"""Settings for ``make docs``, which builds the README and these pages into a site."""

import functools
import importlib
import inspect
import pkgutil

from docutils import nodes
from sphinx.addnodes import pending_xref

import surescore

project = html_title = "surescore"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/**", "[bk]*/README.md"]
myst_heading_anchors = 3
default_role, toc_object_entries_show_parents = "py:obj", "hide"
autodoc_member_order, autodoc_typehints = "bysource", "none"
napoleon_custom_sections, napoleon_use_rtype = [("Attributes", "params_style")], False

GROUPS = ("tutorials", "guides", "methods", "reference", "how-it-works")
FOR_DEVELOPERS = ["CONTRIBUTING", "benchmarks/README", "kernels/README"]


def contents() -> str:
    lines = []
    for group in GROUPS:
        lines += ["```{toctree}", ":hidden:", ":glob:", f":caption: {group.replace('-', ' ')}", ""]
        lines += [f"docs/{group}/*", *FOR_DEVELOPERS * (group == GROUPS[-1]), "```"]
    return "\n".join(lines)


@functools.cache
def public_names() -> dict[str, dict[str, object]]:
    """Find every public function and class once, in the module with the shortest name."""
    found = [one.name for one in pkgutil.walk_packages(surescore.__path__, "surescore.")]
    names = [name for name in found if "._" not in name and ".kernels" not in name]
    modules, seen = {}, set()
    for module in map(importlib.import_module, ["surescore", *names]):
        members = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
        new = {name: one for name, one in members.items() if callable(one) and one not in seen}
        seen.update(new.values())
        modules[module.__name__] = new
    return modules


def docstrings() -> str:
    lines = []
    for module, new in public_names().items():
        lines += [module, "-" * len(module), ""] * bool(new)
        for name in sorted(new, key=str.lower):
            directive = "autoclass" if inspect.isclass(new[name]) else "autofunction"
            lines.append(f".. {directive}:: {module}.{name}")
            lines += ["   :members:"] * (directive == "autoclass") + [""]
    return "\n".join(lines)


def link_names(app, page):
    """Link the first mention of each public name to its entry."""
    targets = {}
    for module, names in public_names().items():
        for name in names:
            target = f"{module}.{name}"
            targets[target] = targets[target.removeprefix("surescore.")] = target
            # Elsewhere, `answer` or `limits` is a field or a keyword, and not the function.
            if name[0].isupper() or app.env.docname.endswith("/api"):
                targets.setdefault(name, target)
    # On these pages `score` is a column, and `rank` a command.
    if not app.env.docname.endswith(("docstrings", "formats", "results", "command-line")):
        for code in list(page.findall(nodes.literal)):
            is_linked = isinstance(code.parent, nodes.reference | nodes.title | nodes.inline)
            if not is_linked and (target := targets.pop(code.astext(), None)):
                link = pending_xref(refdomain="py", reftype="obj", reftarget=target)
                code.replace_self(link)
                link += code


def setup(app):
    def add_generated_text(app, name, source):
        """This keeps the pages themselves plain Markdown."""
        if make := {"README": contents, "docs/reference/docstrings": docstrings}.get(name):
            source[0] += f"\n\n{make()}\n"

    app.connect("source-read", add_generated_text)
    app.connect("doctree-read", link_names)
