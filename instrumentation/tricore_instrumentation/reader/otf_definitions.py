"""What an OTF2 trace defines: its regions, processes and communicators."""

import json
from typing import Any

from tricore_instrumentation.reader.otf_library import CALL_PATH, KIND, otf2


def _describe(region: Any) -> tuple[str, str, str, int]:
    """A site's kind, name, file and line."""
    source = region.source_file or "", region.begin_line_number or 0
    if (region.description or "").startswith(KIND):
        return region.description.removeprefix(KIND), region.canonical_name, *source
    roles = {otf2.RegionRole.FILE_IO: "io", otf2.RegionRole.FILE_IO_METADATA: "io", otf2.RegionRole.KERNEL: "compute"}
    kind = roles.get(region.region_role) or ("mpi" if region.paradigm == otf2.Paradigm.MPI else "function")
    kind = "setup" if region.name in ("MPI_Init", "MPI_Init_thread", "MPI_Finalize") else kind
    return kind, region.name, *(source if source[1] else ("", 0))


class Definitions:
    def __init__(self, definitions: Any) -> None:
        self.is_ours = any(attribute.name == CALL_PATH for attribute in definitions.attributes)
        self._regions = {region: _describe(region) for region in definitions.regions}
        self.described = self._regions.__getitem__
        wanted = otf2.GroupType.COMM_LOCATIONS, otf2.Paradigm.MPI
        lists = [group for group in definitions.groups if (group.group_type, group.paradigm) == wanted]
        processes = [g for g in definitions.location_groups if g.location_group_type == otf2.LocationGroupType.PROCESS]
        self.processes = [location.group for location in lists[0].members] if lists else processes
        self._ranks = {group: rank for rank, group in enumerate(self.processes)}
        self._comms: dict[tuple[Any, int], tuple[str, list[int]]] = {}

    def rank_of(self, location: Any) -> int | None:
        return self._ranks.get(location.group, self._ranks.get(location.group.creating_location_group))

    def communicator(self, comm: Any, location: Any) -> tuple[str, list[int]]:
        """The communicator's name in a record's form, and the world rank of each of its peers."""
        key = comm, self.rank_of(location) or 0
        if key not in self._comms:
            sides = [comm.groupA, comm.groupB] if isinstance(comm, otf2.definitions.InterComm) else [comm.group]
            ranks = [[self._ranks[member.group] for member in side.members] or [key[1]] for side in sides]
            name = json.dumps([[(rank, 1) for side in ranks for rank in side], comm._ref])
            self._comms[key] = name, ranks[-1] if key[1] in ranks[0] else ranks[0]
        return self._comms[key]
