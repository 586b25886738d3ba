(field_definition property: (_) @name value: (arrow_function)) @function
; uses
(formal_parameters [(identifier) @bound (assignment_pattern left: (identifier) @bound)])
(field_definition property: (_) @bound value: (_) @value)
