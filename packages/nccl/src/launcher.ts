import { WarpfuseError } from "@warpfuse/core";
import { expectInteger } from "@warpfuse/core/kit";

export interface Place {
  readonly rank: number;
  readonly size: number;
  /** Among the ranks of one machine. */
  readonly localRank: number;
}

/** Of torchrun, Open MPI and Slurm. The first two may run inside a Slurm job, so they come first. */
const VARIABLES = [
  ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
  ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
  ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"],
];

function checked(names: readonly string[], rank: unknown, size: unknown, localRank = rank): Place {
  const count = expectInteger(names[1], size, 1);
  return {
    rank: expectInteger(names[0], rank, 0, count - 1),
    size: count,
    localRank: expectInteger(names[2], localRank, 0),
  };
}

/** The rank and size given, else those of the launcher that started this process. */
export function placeOf({ rank, size }: Partial<Place>, env: NodeJS.ProcessEnv = process.env): Place {
  if (rank !== undefined || size !== undefined) return checked(["rank", "size", "rank"], rank, size);
  const names = VARIABLES.find(([first, second]) => env[first] && env[second]);
  if (!names) throw new WarpfuseError("ERR_ARGUMENT", "give rank and size, or start under torchrun, mpirun or srun");
  const [first, second, third] = names.map((name) => (/^\d+$/.test(env[name] ?? "") ? Number(env[name]) : env[name]));
  return checked(names, first, second, third);
}
