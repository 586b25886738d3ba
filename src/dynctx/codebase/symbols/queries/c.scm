(function_definition type: (_)? @returns declarator: (_) @declarator) @function
(struct_specifier name: (_) @name body: (_)) @class
(union_specifier name: (_) @name body: (_)) @class
(enum_specifier name: (_) @name body: (_)) @class
(enumerator name: (_) @name) @variable
(type_definition declarator: (_) @declarator) @type
(preproc_def name: (_) @name) @macro
(preproc_function_def name: (_) @name) @macro
(translation_unit (declaration declarator: [(identifier) (init_declarator)] @declarator) @variable)
(preproc_include) @import
; uses
(call_expression function: [(identifier) @call (field_expression field: (_) @call)])
(parameter_declaration type: (_) @type declarator: (_) @declarator)
(declaration type: (_) @type declarator: [(identifier) (init_declarator) (pointer_declarator)] @declarator)
(field_declaration type: (_) @type declarator: [(field_identifier) (pointer_declarator)] @declarator)
