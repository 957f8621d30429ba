#!/bin/bash
# One run on every task of a Slurm job:  sbatch train.sbatch resnet50 ~/imagenet --batch-size 1024
#
# The arguments are those of `nntui train`. Flags to sbatch override the lines below, which ask for
# a task for each GPU. Before the time limit the run saves and stops, and the job queues again to
# continue it. So it does after pre-emption or the loss of a node, from the last checkpoint.
#
#SBATCH --job-name=nntui
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=XCPU@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Load the modules for CUDA, NCCL and nntui's MPI here. For MPICH, set SLURM_MPI_TYPE=pmi2.
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}

# A job keeps its number when it queues again. Every node must see the data.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    nntui train "$@" --run-dir "run-$SLURM_JOB_ID" --continue
status=$?

# SIGXCPU, unlike SIGTERM, tells the time limit from scancel.
if ((status == 128 + $(kill -l XCPU))); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
