table: {bins: 4, missing_flags: true, embed_above: 3, date_parts: true}
layers: [{type: categories, units: 2}, {type: linear, units: 4}, tanh, {type: linear, units: auto, groups: 2},
         {type: members, count: 2}]
