description: Synthetic readings from 100 to 500, with a yes-or-no label
generator: events
samples: 2500000
classes: [background, signal]
