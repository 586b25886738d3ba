(class_declaration name: (_) @name superclass: (_)? @bases interfaces: (_)? @bases) @class
(interface_declaration name: (_) @name (extends_interfaces)? @bases) @class
(enum_declaration name: (_) @name interfaces: (_)? @bases) @class
(enum_declaration name: (_) @bases body: (_ (enum_constant name: (_) @name body: (_)) @class))
(record_declaration name: (_) @name interfaces: (_)? @bases) @class
(object_creation_expression "new" @name type: (_) @bases (class_body)) @class
(annotation_type_declaration name: (_) @name) @class
(method_declaration type: (_) @returns name: (_) @name) @function
(constructor_declaration name: (_) @name) @constructor
(field_declaration declarator: (variable_declarator name: (_) @name)) @variable
(import_declaration) @import
; uses
(method_invocation name: (_) @call)
(object_creation_expression type: [(type_identifier) @call (generic_type (type_identifier) @call)])
(formal_parameter type: (_) @type name: (_) @bound)
(enhanced_for_statement type: (_) @type name: (_) @bound)
(field_declaration type: (_) @type declarator: (variable_declarator name: (_) @bound))
(local_variable_declaration type: (_) @type declarator: (variable_declarator name: (_) @bound value: (_)? @value))
