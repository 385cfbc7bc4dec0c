"""Describe a file of snapshots to ParaView and VisIt."""

from pathlib import Path
from xml.etree import ElementTree

from tricore_apps.wave.output.snapshots import frame_name


def xdmf(path: Path) -> bytes:
    """Return the XDMF text for the snapshots in `path`. XDMF calls the fastest axis X, so its X is depth."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        shape, times, size = file["vp"].shape, file["times"][:], file[frame_name(0)].dtype.itemsize
        origin, spacing = file.attrs["origin"].tolist(), file.attrs["spacing"].tolist()
    if len(shape) == 2:  # Readers differ over the plane of a 2-D mesh, but not of a 3-D one that is one point thick.
        shape, origin, spacing = (1, *shape), [0, *origin], [min(spacing), *spacing]
    add, dimensions = ElementTree.SubElement, " ".join(map(str, shape))

    def add_data(parent: ElementTree.Element, text: str, dimensions: str, format: str, precision: int) -> None:
        item = add(parent, "DataItem", Dimensions=dimensions, NumberType="Float", Precision=str(precision))
        item.attrib["Format"], item.text = format, text

    root = ElementTree.Element("Xdmf", Version="2.0")
    series = add(add(root, "Domain"), "Grid", Name="wavefield", GridType="Collection", CollectionType="Temporal")
    for frame, time in enumerate(times):
        grid = add(series, "Grid", Name=f"frame {frame}", GridType="Uniform")
        add(grid, "Time", Value=f"{time:.9g}")
        add(grid, "Topology", TopologyType="3DCoRectMesh", Dimensions=dimensions)
        geometry = add(grid, "Geometry", GeometryType="ORIGIN_DXDYDZ")
        for numbers in (origin, spacing):
            add_data(geometry, " ".join(map(str, numbers)), "3", "XML", 8)
        for name, dataset, precision in (("pressure", frame_name(frame), size), ("vp", "vp", 4)):
            attribute = add(grid, "Attribute", Name=name, AttributeType="Scalar", Center="Node")
            add_data(attribute, f"{path.name}:/{dataset}", dimensions, "HDF", precision)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
