# Runs while installing. file(INSTALL) takes care of DESTDIR, the manifest and the permissions.

function(install_and_remove file destination)
  cmake_path(GET destination PARENT_PATH folder)
  cmake_path(GET destination FILENAME name)
  file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/${folder} RENAME ${name})
  file(REMOVE ${file})
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

function(make_temporary result)
  execute_process(COMMAND mktemp OUTPUT_VARIABLE file OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${file} PARENT_SCOPE)
endfunction()

# Fills in @bindir@ and @datadir@. With INSTANCE, turns a template unit into a plain one.
function(install_filled source destination)
  cmake_parse_arguments(PARSE_ARGV 2 unit "" INSTANCE "")
  set(bindir ${CMAKE_INSTALL_PREFIX}/bin)
  set(datadir ${CMAKE_INSTALL_PREFIX}/share)
  file(READ ${source} text)
  string(CONFIGURE "${text}" text @ONLY)
  if(unit_INSTANCE)
    # The two would share a configuration and a data folder.
    cmake_path(GET source FILENAME template)
    string(REPLACE "@" "@${unit_INSTANCE}" twin ${template})
    string(REPLACE "[Unit]\n" "[Unit]\nConflicts=${twin}\nAfter=${twin}\n" text "${text}")
    string(REPLACE "%i" ${unit_INSTANCE} text "${text}")
  endif()
  make_temporary(filled)
  file(WRITE ${filled} "${text}")
  install_and_remove(${filled} ${destination})
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

function(install_compressed source destination)
  make_temporary(packed)
  execute_process(COMMAND gzip -9n INPUT_FILE ${source} OUTPUT_FILE ${packed}
    COMMAND_ERROR_IS_FATAL ANY)
  install_and_remove(${packed} ${destination})
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()
