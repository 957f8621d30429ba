# shellcheck shell=bash
# Puts the stand-in device in place of any GPU, or ends a script whose build has none.

if [[ -z ${NNTUI_STANDIN:-} ]]; then
    echo "0 passed: this build has no stand-in device"
    exit 0
fi

export NNTUI_CUDA_PLUGIN=$NNTUI_STANDIN/libnntui-cuda.so
export LD_LIBRARY_PATH=$NNTUI_STANDIN/driver
unset CUDA_VISIBLE_DEVICES
