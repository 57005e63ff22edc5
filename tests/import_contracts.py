"""A contract for import-linter, whose wildcards cannot match a leading underscore."""

from importlinter import Contract, ContractCheck, output


class PrivateModulesContract(Contract):
    """A module whose name begins with an underscore is imported only within its own package."""

    def check(self, graph, verbose):
        violations = [
            f"{importer} imports {module}"
            for module in sorted(graph.modules)
            for importer in sorted(graph.find_modules_that_directly_import(module))
            if "._" in module and not f"{importer}.".startswith(module.rpartition("._")[0] + ".")
        ]
        return ContractCheck(kept=not violations, metadata={"violations": violations})

    def render_broken_contract(self, check):
        for violation in check.metadata["violations"]:
            output.print_error(violation)
