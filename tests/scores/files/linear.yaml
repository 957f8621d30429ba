layers: [{name: out, type: linear, units: auto, bias: false}]
