---
apiVersion: example.test/v1
kind: Forms
metadata: {name: forms}
integers: [0444, 0o444, 0O17, 089, 0x1F, -0X1f, 0b101, +12, 1_000, 1__0, 0_7, -0]
floats: [1.0, 1e3, 1E+3, 1.10, .5, +.5, 1., -.5e-3, 0.1_0, .5_0, -0.0]
booleans: [y, N, yes, No, ON, off, true, FALSE]
nulls: [~, null, Null, NULL]
strings: [yEs, tRuE, _1, ._5, 0x, 1e400, 1:30, 2001-01-01, 2001-01-01T10:00:00Z, =, inf, 1.2.3]
quoted: ["0444", "0O17", "089", "1_000", "1e3", ".5", "y", "on", "~", "", "<<", "- a", "a: b", " a "]
escaped: ["a\tb", "a\u0085b", "a\u2028b", "a\r\nb", "\x7f", "\e[31m", "é😀"]
tagged: [!!str 12, !!int "12", !!float 1, !!bool yes, !!binary aGk=, !custom 12]
keys: {on: 1, 12: 2, 0x10: 3, 1.5: 4, "<<": 5, "n": 6}
repeated: {a: 1, a: 2}
base: &base {a: 1, b: 1}
merged: {a: 0, <<: *base, b: 2}
several: {<<: [{a: 2}, *base]}
literal: |
  one
    two
kept: |+
  one

folded: >-
  one
  two

  three
