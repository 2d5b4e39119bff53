"""`rollpack export`."""

import os
from pathlib import Path

from rollpack._cli.arguments import Parser, new_file
from rollpack._cli.evaluate import network_in, saved_policy
from rollpack._run import programs
from rollpack._run.programs import FAILED, CommandError


def export(parser: Parser, arguments: list[str]) -> None:
    """Write the newest policy of a run for ONNX Runtime, or for torch.export."""
    parser.add_saved_policy()
    parser.add_argument(
        "network",
        metavar="model.type=py:MODULE:FACTORY",
        nargs="?",
        help="if the network is your own",
    )
    parser.add_argument("--onnx", metavar="FILE", type=new_file, help="such as policy.onnx")
    parser.add_argument("--torch", metavar="FILE", type=new_file, help="such as policy.pt2")
    parsed = parser.parse_intermixed_args(arguments)
    network = network_in([parsed.network]) if parsed.network else ""
    if parsed.network and not network:
        parser.error(f"{parsed.network!r}: an export takes only model.type")
    if not parsed.onnx and not parsed.torch:
        parser.error("one of the arguments --onnx and --torch is required")
    policy = saved_policy(parsed.run)
    programs.require(
        "an export", "export", "torch", *(["onnxscript", "onnxruntime"] if parsed.onnx else [])
    )
    from rollpack._envs.errors import UnusableError  # noqa: PLC0415
    from rollpack._network.export import Export  # noqa: PLC0415 (PyTorch is optional)
    from rollpack._user_code import find_callable  # noqa: PLC0415

    try:
        exporter = Export(
            policy, find_callable("model.type", *network.split(":")[1:]) if network else None
        )
    except (UnusableError, ValueError) as error:
        raise CommandError(
            str(error).replace("as model=", "as model.type=py:MODULE:FACTORY")
        ) from None
    path: Path
    for path, write in ((parsed.onnx, exporter.to_onnx), (parsed.torch, exporter.to_torch)):
        if path is None:
            continue
        partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
        try:
            write(partial)
            partial.replace(path)
        except RuntimeError as error:
            raise CommandError(
                f"cannot export the policy: {str(error).splitlines()[0]}", FAILED
            ) from None
        finally:
            partial.unlink(missing_ok=True)
        inputs, outputs = ", ".join(exporter.input_names()), ", ".join(exporter.output_names())
        print(f"wrote and checked {path}: from {inputs} to {outputs}")
