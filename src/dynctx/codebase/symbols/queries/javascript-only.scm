(field_definition property: (_) @name value: (arrow_function)) @function
; uses
(formal_parameters (_) @pattern)
(field_definition property: (_) @bound value: (_) @value)
